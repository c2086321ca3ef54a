"""Tells whether a file is still the one that was seen before, whatever it is called now."""

import contextlib
import fcntl
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from dstreams.errors import InputError
from dstreams.storage.lines import Span

_SAMPLE_BYTES = 256
_FS_IOC_GETVERSION = 0x80087601


def fingerprint(path: str, length: int) -> int:
    """A checksum of the first and last of a file's first `length` bytes.

    An inode's number is reused as soon as its file is deleted, so it cannot tell alone.
    """
    size = min(length, _SAMPLE_BYTES)
    with open(path, "rb", buffering=0) as file:
        sample = os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, length - size)
        if sys.platform == "linux":
            # Where there is one, the inode's generation also tells two equal files apart.
            with contextlib.suppress(OSError):
                sample += fcntl.ioctl(file, _FS_IOC_GETVERSION, bytes(8))
    return zlib.crc32(sample)


def read_following(
    read: Callable[[Span], Iterator[Iterable[Any]]], piece: tuple[Span, int]
) -> Iterator[Iterable[Any]]:
    """Read a span of the file with this inode, which may have been renamed since it was planned."""
    span, inode = piece
    while True:
        path = span.path if _has_inode(span.path, inode) else _renamed(span.path, inode)
        chunks = read(span._replace(path=path))
        try:
            first = list(islice(chunks, 1))
        except (InputError, OSError):
            if _has_inode(path, inode):
                raise
            continue
        # The file is open by now, so this shows that the right one was opened.
        if _has_inode(path, inode):
            yield from first
            yield from chunks
            return


def _has_inode(path: str, inode: int) -> bool:
    try:
        return os.stat(path).st_ino == inode
    except FileNotFoundError:
        return False


def _renamed(path: str, inode: int) -> str:
    with contextlib.suppress(FileNotFoundError), os.scandir(os.path.dirname(path)) as entries:
        for entry in entries:
            if _has_inode(entry.path, inode):
                return entry.path
    raise InputError(
        f"{path} was removed or replaced before it was read. Keep input files until their "
        "batch ends."
    )
