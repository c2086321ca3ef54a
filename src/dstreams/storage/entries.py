"""Append-only files of entries. An entry is its length, its CRC-32, then its bytes."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dstreams.errors import DamagedDataError
from dstreams.storage.durable import open_private

_HEADER = struct.Struct("<QI")


class Extent(NamedTuple):
    """The whole entries between two offsets of a file."""

    path: str
    start: int
    end: int


def append_entries(path: str, entries: Iterable[bytes]) -> Extent:
    with open(path, "ab", opener=open_private) as file:
        start = file.tell()
        for entry in entries:
            file.write(_HEADER.pack(len(entry), zlib.crc32(entry)))
            file.write(entry)
        return Extent(path, start, file.tell())


def read_entries(extent: Extent) -> Iterator[bytes]:
    path, position, end = extent
    try:
        with open(path, "rb") as file:
            file.seek(position)
            while position < end:
                header = file.read(_HEADER.size)
                length, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
                position += _HEADER.size + length
                # No entry is empty, so zeros from a torn write are not mistaken for one.
                entry = file.read(length) if position <= end else b""
                if not entry or zlib.crc32(entry) != checksum:
                    raise DamagedDataError(f"{path} is damaged: it fails its checksum.")
                yield entry
    except FileNotFoundError:
        raise DamagedDataError(f"{path} is missing. It was removed while in use.") from None
