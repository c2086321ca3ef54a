"""Ranges of files that hold whole lines. A line ends in LF, CRLF or CR."""

import codecs
import importlib
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from dstreams.errors import InputError

MAX_LINE_BYTES = 256 << 20

# Small enough that a block's lines are still in the processor's cache when they are used.
_ROW_BLOCK_BYTES = 64 << 10
_SEARCH_BYTES = 16 << 10
_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


class Span(NamedTuple):
    """The bytes of a file from `start` up to `end`. A compressed file has one span, all of it."""

    path: str
    start: int
    end: int


def is_compressed(path: str) -> bool:
    return os.path.splitext(path)[1] in _DECOMPRESSORS


def open_decompressed(path: str) -> BinaryIO:
    module = _DECOMPRESSORS.get(os.path.splitext(path)[1], "builtins")
    file: BinaryIO = importlib.import_module(module).open(path, "rb")
    return file


def end_of_lines(data: bytes) -> int:
    """The length of the whole lines in `data`. A last CR may be half a CRLF, so it ends none."""
    after_lf = data.rfind(b"\n") + 1
    return data.rfind(b"\r", after_lf, len(data) - 1) + 1 or after_lf


def last_line_end(path: str, start: int, limit: int) -> int:
    """The last offset up to `limit` at which a line ends, or `start` if there is none."""
    if is_compressed(path):
        return start
    with open(path, "rb", buffering=0) as file:
        while limit - start > 0:
            low = max(start, limit - _SEARCH_BYTES)
            if length := end_of_lines(os.pread(file.fileno(), limit - low, low)):
                return low + length
            # The overlap of one byte shows what follows a CR at the edge.
            limit = low + 1 if low > start else start
    return start


def read_blocks(span: Span, size: int) -> Iterator[bytes]:
    """Yield the span as blocks of whole lines of about `size` bytes, without the file's BOM."""
    pending: list[bytes] = []
    pending_bytes = 0
    prefix = b"" if span.start else codecs.BOM_UTF8
    for data in _read(span, size):
        length = end_of_lines(data)
        if length:
            yield b"".join([*pending, memoryview(data)[:length]]).removeprefix(prefix)
            pending, pending_bytes, prefix = [], 0, b""
        pending.append(data[length:])
        pending_bytes += len(data) - length
        if pending_bytes > MAX_LINE_BYTES:
            raise InputError(
                f"{span.path} has a line of over {MAX_LINE_BYTES >> 20} MB. "
                "Check that it is a text file, or break the line up."
            )
    if rest := b"".join(pending).removeprefix(prefix):
        yield rest


def read_lines(span: Span, decode: bool = True) -> Iterator[list[Any]]:
    """Yield the span's lines in chunks. Invalid UTF-8 decodes to U+FFFD, as in Spark."""
    for block in read_blocks(span, _ROW_BLOCK_BYTES):
        if decode:
            # Not splitlines(), which also breaks text at form feeds and Unicode separators.
            yield with_lf_endings(block).decode(errors="replace").removesuffix("\n").split("\n")
        else:
            yield block.splitlines()


def with_lf_endings(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _read(span: Span, size: int) -> Iterator[bytes]:
    try:
        file = open_decompressed(span.path)
    except FileNotFoundError:
        raise InputError(
            f"{span.path} was removed before it was read. Keep input files until their batch ends."
        ) from None
    with file:
        if is_compressed(span.path):
            try:
                yield from iter(lambda: file.read(size), b"")
            except Exception as error:  # Each decompressor has error classes of its own.
                raise InputError(
                    f"{span.path} cannot be decompressed ({error}). Replace it with a whole copy."
                ) from None
            return
        file.seek(span.start)
        left = span.end - span.start
        while left:
            data = file.read(min(size, left))
            if not data:
                raise InputError(
                    f"{span.path} was cut short before it was read: {left} bytes are missing. "
                    "Only append to input files."
                )
            left -= len(data)
            yield data
