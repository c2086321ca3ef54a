"""Causes faults, and counts what they cost. Workers import this module too."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

# Enough to make a block a file, instead of part of a message.
FILE_BYTES = 80_000


class Tally:
    """Counts events across processes, also those of a task that is killed afterwards."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._events = self._folder / "events"
        self._events.touch()

    def add(self, event):
        with self._events.open("a") as file:
            file.write(f"{event}\n")

    def counts(self):
        return Counter(self._events.read_text().splitlines())

    def take(self):
        """The counts since the last call."""
        counts = self.counts()
        self._events.write_text("")
        return counts

    def tasks(self, rdd, name):
        """The same RDD, which adds `name` and the index whenever a partition is computed."""

        def counted(index, records):
            self.add(f"{name}{index}")
            return records

        return rdd.mapPartitionsWithIndex(counted, preservesPartitioning=True)

    def is_first(self, event):
        """True for one caller only."""
        try:
            (self._folder / f"first-{event}").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def die_once(self, event="death"):
        if self.is_first(event):
            self.add("died")
            die()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def ballast(label):
    """Text that puts its block in a file, which `Scratch` can then find by the label."""
    return f"<{label}>" + os.urandom(FILE_BYTES // 2).hex()


class Scratch:
    """The folder that `spark.local.dir` names."""

    def __init__(self, root):
        self.root = Path(root)

    def files(self):
        return files_under(self.root)

    def holding(self, label):
        found = [path for path in self.files() if f"<{label}>".encode() in path.read_bytes()]
        assert found, f"No file holds {label}"
        return found

    def delete(self, label):
        for path in self.holding(label):
            path.unlink()

    def flip_a_byte(self, label):
        for path in self.holding(label):
            data = bytearray(path.read_bytes())
            data[data.index(f"<{label}>".encode())] ^= 0xFF
            path.write_bytes(data)

    def truncate(self, label):
        for path in self.holding(label):
            os.truncate(path, path.stat().st_size // 2)


def files_under(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]


def bytes_under(folder):
    return sum(path.stat().st_size for path in files_under(folder))


def wait_until(condition, seconds=30):
    """Poll for something that another process or thread does."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time"
        time.sleep(0.005)
    return result
