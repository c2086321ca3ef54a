"""A stand-in for HBase behind its Thrift gateway. Tests get one from the fixture `hbase`."""

import secrets
import sys
from contextlib import closing
from pathlib import Path

import happybase

from support.servers import Server, free_ports, is_listening


class HBaseStandIn(Server):
    def __init__(self, folder, transport="buffered"):
        [self.port] = free_ports(1)
        self.transport = transport
        program = Path(__file__).with_name("hbase_gateway.py")
        command = [sys.executable, "-P", program, self.port, transport, folder / "journal"]
        super().__init__(command, folder / "log", lambda: is_listening(self.port))

    def connect(self):
        return closing(happybase.Connection("127.0.0.1", self.port, transport=self.transport))

    def new_table(self, families=("d",)):
        name = f"t{secrets.token_hex(4)}"
        with self.connect() as connection:
            connection.create_table(name, {family: {} for family in families})
        return name

    def rows(self, table, **options):
        with self.connect() as connection:
            return dict(connection.table(table).scan(**options))
