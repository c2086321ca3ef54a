"""What the harness and a job tell each other. Every engine's environment imports this."""

import importlib.util
import json
import os
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

WORKERS = 2
MASTER = f"local[{WORKERS}]"
BATCH_SECONDS = 1
RESULT_PREFIX = "RESULT "
# For Spark. It writes no checksum file beside each checkpoint file, but `sc.textFile` refuses it.
RAW_FILES = ("spark.hadoop.fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem")

Digest = tuple[int, ...]


class Settings(SimpleNamespace):
    """A job's one argument, as JSON: its case's settings, and `input`, `repeats` and `figures`."""

    warm_up_batches = 1
    timed_batches = 0

    @classmethod
    def from_command_line(cls) -> Self:
        return cls(**json.loads(sys.argv[1]))

    @property
    def batches(self) -> int:
        return self.warm_up_batches + self.timed_batches

    @property
    def files(self) -> list[Path]:
        return sorted(Path(self.input).iterdir())

    def lines(self) -> Iterator[str]:
        for path in self.files:
            with path.open(encoding="utf-8") as file:
                yield from file

    def campaigns(self) -> dict[str, str]:
        """The campaign of each ad in the events."""
        return json.loads(Path(self.input).with_name("ads.json").read_text())


def checkpoint_folder() -> str:
    return str(Path("checkpoint").resolve())


def flatten(pair: tuple[Any, Any]) -> list[Any]:
    """A key and its value as one row."""
    return [part for side in pair for part in (side if isinstance(side, tuple) else [side])]


def digest_of(rows: Iterable[Iterable[Any]]) -> Digest:
    """The number of rows and a checksum that does not depend on their order."""
    count = checksum = 0
    for row in rows:
        count += 1
        checksum += zlib.crc32(" ".join(map(str, row)).encode())
    return count, checksum


def combine(digests: Iterable[Digest]) -> Digest:
    return tuple(map(sum, zip(*digests, strict=True)))


def report(**figures: Any) -> None:
    """A job that reports `repeats` times is started only once."""
    print(RESULT_PREFIX + json.dumps(figures), flush=True)


def cpu_seconds(pid: int) -> float:
    """Of a process and all below it, with those that they have waited for."""
    import psutil

    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            spent = process.cpu_times()
            total += spent.user + spent.system + spent.children_user + spent.children_system
    return total


class Stopwatch:
    """Wall and CPU time, from `start` to `stop`, or over the timed batches with `end_batch`."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.batches = 0
        self._timed = settings and (settings.warm_up_batches, settings.batches)
        # A peer's environment has no psutil, and its CPU time is not compared.
        self._has_cpu = importlib.util.find_spec("psutil") is not None

    def start(self) -> None:
        self._cpu = cpu_seconds(os.getpid()) if self._has_cpu else 0
        self._driver_cpu, self._start = time.process_time(), time.perf_counter()

    def stop(self) -> None:
        self._figures = {
            "seconds": time.perf_counter() - self._start,
            "driver_cpu": time.process_time() - self._driver_cpu,
            "driver_cpu_before": self._driver_cpu,
        }
        if self._has_cpu:
            self._figures["cpu"] = cpu_seconds(os.getpid()) - self._cpu

    def end_batch(self) -> None:
        self.batches += 1
        if self.batches == self._timed[0]:
            self.start()
        elif self.batches == self._timed[1]:
            self.stop()

    def report(self, digest: Digest = ()) -> None:
        if self._timed and self.batches != self._timed[1]:
            raise SystemExit(f"Expected {self._timed[1]} batches, but {self.batches} ran.")
        report(digest=digest, **self._figures)
