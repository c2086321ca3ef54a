"""The partitions of RDDs made from the driver's own records."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from dstreams.engine.closures import Blob, Packer
from dstreams.engine.operators import ReadEach
from dstreams.engine.task import Operator
from dstreams.pipeline.loops import Chunks
from dstreams.sites import calling_site
from dstreams.storage.pickles import loads

# Spark hands out a list in blocks of up to this many records, which decides the partitions.
_BLOCK_ROWS = 1024
_CHUNK_ROWS = 8192


def slices(records: Iterable[Any], count: int, packer: Packer) -> list[Operator]:
    """Copy the records as they are now."""
    if isinstance(records, range):
        cuts = [i * len(records) // count for i in range(count + 1)]
        return [ReadEach(_range_chunks, [records[start:end]]) for start, end in pairwise(cuts)]
    rows = records if type(records) is list else list(records)
    block = max(1, min(len(rows) // count, _BLOCK_ROWS))
    blocks = -(-len(rows) // block)
    cuts = [min(len(rows), i * blocks // count * block) for i in range(count + 1)]
    site = calling_site()

    def chunk(start: int, end: int) -> bytes | Blob:
        blob = packer.pack(rows[start : min(start + _CHUNK_ROWS, end)], site)
        # Workers keep a blob, and would otherwise each end up with all the data.
        return blob if blob.needs else blob.data

    return [
        ReadEach(_unpickled, [chunk(at, end) for at in range(start, end, _CHUNK_ROWS)])
        for start, end in pairwise(cuts)
    ]


def _unpickled(chunk: bytes | Blob) -> Chunks:
    return [loads(chunk) if isinstance(chunk, bytes) else chunk.load()]


def _range_chunks(numbers: range) -> Chunks:
    return (numbers[start : start + _CHUNK_ROWS] for start in range(0, len(numbers), _CHUNK_ROWS))
