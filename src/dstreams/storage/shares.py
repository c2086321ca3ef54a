"""A file for many readers that ends in its own index, so that nobody else has to keep one."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dstreams.storage.entries import Extent, append_entries, read_entries


class Share(NamedTuple):
    """One reader's extents of a file, whose index lies between the two offsets."""

    path: str
    start: int
    end: int
    reader: int

    def extents(self) -> list[Extent]:
        (index,) = read_entries(Extent(self.path, self.start, self.end))
        rows = memoryview(index).cast("Q")
        readers, starts, ends = rows[0::3], rows[1::3], rows[2::3]
        found = range(bisect_left(readers, self.reader), bisect_right(readers, self.reader))
        return [Extent(self.path, starts[row], ends[row]) for row in found]


def append_index(path: str, extents: Mapping[int, Iterable[Extent]], length: int) -> Extent:
    """Index the extents of each reader, and return where the index is: after `length` bytes."""
    rows = array("Q")
    for reader in sorted(extents):
        for _, start, end in extents[reader]:
            rows.extend((reader, start, end))
    return append_entries(path, [rows.tobytes()], length)
