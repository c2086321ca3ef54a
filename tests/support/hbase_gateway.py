"""Speaks HBase's Thrift 1 interface, and keeps HBase's rules for the versions of a cell.

- The highest timestamp is read, and an equal one is overwritten.
- A delete hides every put at or below its timestamp, also one that comes later.
- A frame over 2 MB ends the connection.
"""

import pickle
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import happybase  # noqa: F401  It makes the next module.
from Hbase_thrift import AlreadyExists, BatchMutation, Hbase, IOError, TCell, TRowResult
from thriftpy2.protocol import TBinaryProtocolFactory, binary
from thriftpy2.rpc import make_server
from thriftpy2.transport import TBufferedTransportFactory, TTransportException
from thriftpy2.transport.framed import TFramedTransport

LONGEST_FRAME = 2 << 20


class Gateway:
    def __init__(self, journal):
        self._families, self._cells = {}, {}
        self._scans = []
        self._lock = threading.RLock()
        self._journal = journal
        journal.seek(0)
        with suppress(EOFError):
            while True:
                self._apply(*pickle.load(journal))

    def getTableNames(self):
        return list(self._families)

    def createTable(self, table, families):
        if table in self._families:
            raise AlreadyExists("table name already in use")
        self._change(table, {family.name.rstrip(b":") for family in families}, [])

    def deleteTable(self, table):
        self._change(table, None, [])

    def mutateRows(self, table, rows, attributes):
        self.mutateRowsTs(table, rows, time.time_ns() // 1_000_000, attributes)

    def mutateRowsTs(self, table, rows, stamp, attributes):
        if table not in self._families:
            raise IOError(f"org.apache.hadoop.hbase.TableNotFoundException: {table.decode()}")
        changes = [
            (row.row, one.column, stamp, None if one.isDelete else one.value)
            for row in rows
            for one in row.mutations
        ]
        if not {column.partition(b":")[0] for _, column, _, _ in changes} <= self._families[table]:
            raise IOError("org.apache.hadoop.hbase.regionserver.NoSuchColumnFamilyException")
        self._change(table, self._families[table], changes)

    def getRowWithColumns(self, table, row, columns, attributes):
        found = {
            column: TCell(value, stamp)
            for (key, column), (stamp, value) in list(self._cells[table].items())
            if key == row and value is not None
        }
        return [TRowResult(row, found)] if found else []

    def checkAndPut(self, table, row, column, expected, put, attributes):
        with self._lock:
            if self._cells[table].get((row, column), (0, None))[1] != expected:
                return False
            self.mutateRows(table, [BatchMutation(row, [put])], attributes)
            return True

    def scannerOpenWithScan(self, table, scan, attributes):
        rows = {}
        for (row, column), (stamp, value) in sorted(self._cells[table].items()):
            if value is not None:
                rows.setdefault(row, {})[column] = TCell(value, stamp)
        self._scans.append([TRowResult(row, columns) for row, columns in rows.items()])
        return len(self._scans) - 1

    def scannerGetList(self, number, count):
        taken, self._scans[number] = self._scans[number][:count], self._scans[number][count:]
        return taken

    def scannerClose(self, number):
        self._scans[number] = []

    def _change(self, *change):
        with self._lock:
            self._journal.write(pickle.dumps(change))
            self._apply(*change)

    def _apply(self, table, families, changes):
        if families is None:
            del self._families[table], self._cells[table]
            return
        self._families[table] = families
        cells = self._cells.setdefault(table, {})
        for row, column, stamp, value in changes:
            latest, stored = cells.get((row, column), (-1, b""))
            if stamp > latest or (stamp == latest and stored is not None):
                cells[row, column] = stamp, value


class LimitedFrames(TFramedTransport):
    def read_frame(self):
        super().read_frame()
        if len(self._rbuf.getvalue()) > LONGEST_FRAME:
            raise TTransportException(message="The frame is too long")

    @classmethod
    def get_transport(cls, transport):
        return cls(transport)


if __name__ == "__main__":
    port, transport, path = sys.argv[1:]
    # The compiled protocol is quicker, and works only over its own transports.
    protocol = binary.TBinaryProtocolFactory if transport == "framed" else TBinaryProtocolFactory
    with Path(path).open("a+b", buffering=0) as journal:
        make_server(
            Hbase,
            Gateway(journal),
            "127.0.0.1",
            int(port),
            proto_factory=protocol(decode_response=False),
            trans_factory=LimitedFrames if transport == "framed" else TBufferedTransportFactory(),
            client_timeout=60_000,
        ).serve()
