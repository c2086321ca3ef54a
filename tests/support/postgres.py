"""A PostgreSQL server. Tests get one from the fixture `postgres`."""

import glob
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from support.servers import Server, free_ports, missing

PASSWORD = "pg-s3cret"


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(self, *settings):
        # Debian keeps the server's programs off the PATH.
        found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb") or [""])
        if not found:
            missing("PostgreSQL is not installed. Debian's package is postgresql.")
        # It refuses to run as root, and another user cannot enter pytest's folders.
        user = "nobody" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        if user:
            shutil.chown(self._folder, user)
        options = {"user": user, "cwd": self._folder}
        (self._folder / "password").write_text(PASSWORD)
        # Passwords in the clear, since a SCRAM handshake takes longer than most tests.
        flags = "-D data -U dstreams -A password --pwfile=password -E UTF8 --no-locale --no-sync"
        subprocess.run([found, *flags.split()], check=True, capture_output=True, **options)
        [self.port] = free_ports(1)
        command = [Path(found).resolve().with_name("postgres"), "-D", "data", "-p", self.port]
        command += ["-h", "127.0.0.1", "-k", "", *(f"--{setting}" for setting in settings)]
        super().__init__(command, self._folder / "log", self._accepts, **options)

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._folder)

    def launch(self):
        if not self.process:
            # The killed server may linger as a zombie, which would count as holding this lock.
            (self._folder / "data/postmaster.pid").unlink(missing_ok=True)
        super().launch()

    @property
    def url(self):
        return f"postgresql://dstreams:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def new_url(self):
        """A URL whose tables are in a new, empty schema."""
        schema = f"test_{secrets.token_hex(4)}"
        query(self.url, f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"

    def _accepts(self):
        try:
            return query(self.url, "SELECT 1")
        except psycopg.OperationalError:
            return False


def query(url, statement, values=None):
    """Run a statement, and return its rows."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else []
