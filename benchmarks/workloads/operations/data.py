"""The inputs of the timed operations, and how their results are read and compared."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.jobs.protocol import WORKERS

RECORDS_PER_KEY = 20
_SCRAMBLING_PRIME = 2_654_435_761
_paths = count()


class Data:
    """Each RDD is cached in full when it is first named, which is outside any timing."""

    def __init__(self, sc: Any, size: int) -> None:
        self.sc = sc
        self.size = size
        self.keys = size // RECORDS_PER_KEY

    def prepare(self) -> None:
        for rdd in (self.numbers, self.others, self.pairs, self.table, self.lines, self.few):
            rdd.count()

    @cached_property
    def numbers(self) -> Any:
        """Each number below `size` once, out of order."""
        return self._cached(self.size, lambda number: number)

    @cached_property
    def others(self) -> Any:
        """As many numbers, of which half are in `numbers`."""
        return self._cached(self.size, lambda number: 2 * number)

    @cached_property
    def pairs(self) -> Any:
        keys = self.keys
        return self._cached(self.size, lambda number: (f"k{number % keys}", number))

    @cached_property
    def table(self) -> Any:
        """One pair for each of as many keys as `pairs` has, of which half are in `pairs`."""
        return self._cached(self.keys, lambda number: (f"k{2 * number}", number))

    @cached_property
    def lines(self) -> Any:
        keys = self.keys
        return self._cached(self.size, lambda number: f"k{number % keys} {number}")

    @cached_property
    def few(self) -> Any:
        return self._cached(RECORDS_PER_KEY, lambda number: number)

    def _cached(self, size: int, make: Callable[[int], Any]) -> Any:
        places = self.sc.range(size, numSlices=WORKERS)
        return places.map(lambda place: make(place * _SCRAMBLING_PRIME % size)).cache()


def fresh_path() -> Path:
    return Path(f"output-{next(_paths)}").resolve()


def count_rows(rows: Iterable[Any]) -> int:
    last = deque(enumerate(rows, 1), maxlen=1)
    return last[0][0] if last else 0


def pull(rdd: Any) -> int:
    """Count by taking every record. An engine's own `count` might not have to make them."""
    return sum(rdd.mapPartitions(lambda rows: [count_rows(rows)]).collect())


def plain(value: Any) -> Any:
    """The value without what may differ between engines: the order of groups, and rounding."""
    if isinstance(value, int | str | None):
        return value
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, list):
        return list(map(plain, value))
    return sorted(map(plain, value.items() if isinstance(value, dict) else value))


def checksum(value: Any) -> int:
    return zlib.crc32(repr(plain(value)).encode())


def checksum_of_records(rdd: Any) -> int:
    return rdd.map(checksum).sum()


def saved_lines(folder: Path) -> Iterator[bytes]:
    for part in folder.glob("part-*"):
        yield from part.read_bytes().splitlines()


def checksum_of_saved_text(folder: Path) -> int:
    return sum(map(zlib.crc32, saved_lines(folder)))
