"""The partitions of RDDs that have no parents."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from dstreams.engine.closures import Blob, Packer
from dstreams.engine.operators import ReadEach
from dstreams.engine.task import Operator
from dstreams.pipeline.loops import Chunks
from dstreams.pipeline.sites import calling_site
from dstreams.storage.lines import Span, is_compressed, last_line_end, read_lines
from dstreams.storage.paths import expand, files_at
from dstreams.storage.pickles import loads
from dstreams.storage.splitting import divide

# Spark hands out a list in blocks of up to this many records, which decides the partitions.
_BLOCK_ROWS = 1024
_CHUNK_ROWS = 8192
_PARTITION_BYTES = 128 << 20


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


def matching_files(patterns: Sequence[str]) -> list[str]:
    files = []
    for pattern in patterns:
        paths = expand(pattern)
        if not paths:
            raise FileNotFoundError(f"No file or folder matches {pattern}. Check the path.")
        files += [file for path in paths for file in files_at(path)]
    return files


def text_partitions(patterns: Sequence[str], least: int, decode: bool) -> list[Operator]:
    """As in Spark, each file has its own partitions, and a compressed one has one."""
    spans = [Span(path, 0, os.path.getsize(path)) for path in matching_files(patterns)]
    size = min(_PARTITION_BYTES, max(1, sum(span.end for span in spans) // least))
    parts: list[list[Span]] = []
    for span in spans:
        count = 1 if is_compressed(span.path) else max(1, int(span.end / size + 0.9))
        parts += divide([span], count, last_line_end)
    return [ReadEach(partial(read_lines, decode=decode), part) for part in parts]
