"""Compressed files, which are known by the ending of their names."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO, cast

from dstreams.errors import InputError
from dstreams.storage.urls import file_name, is_hidden

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

COMPRESSION_MODULES = {
    ".gz": "gzip",
    ".bz2": "bz2",
    ".xz": "lzma",
    ".zst": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}

_BLOCK_BYTES = 1 << 20


def is_compressed(path: str) -> bool:
    return (suffix := _suffix(path)) in COMPRESSION_MODULES or suffix == ".zip"


def is_zip(path: str) -> bool:
    return _suffix(path) == ".zip"


@contextlib.contextmanager
def decompressing(path: str, file: BinaryIO) -> Iterator[BinaryIO]:
    """The content of `file`, whose stored bytes are those of `path`."""
    if is_zip(path):
        import zipfile

        with zipfile.ZipFile(file) as archive:
            if len(members := zip_members(archive)) != 1:
                raise InputError(f"{path} holds {len(members)} files, not one. Unpack it first.")
            with archive.open(members[0]) as content:
                yield cast(BinaryIO, content)
    elif module := COMPRESSION_MODULES.get(_suffix(path)):
        with importlib.import_module(module).open(file, "rb") as content:
            yield content
    else:
        yield file


def zip_members(archive: "ZipFile") -> "list[ZipInfo]":
    """The files that are data, in the order in which they are stored."""
    return [
        member
        for member in archive.infolist()
        if not (member.is_dir() or is_hidden(os.path.basename(member.filename)))
    ]


@contextlib.contextmanager
def naming_damage(path: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each decompressor has error classes of its own.
        raise InputError(
            f"{path} cannot be decompressed ({error}). Replace it with a whole copy."
        ) from None


def lacks_end(path: str) -> bool:
    """Whether a compressed file stops early. Other damage is for its reader to report."""
    if is_zip(path):
        import zipfile

        return not zipfile.is_zipfile(path)
    with open(path, "rb") as file:
        try:
            with decompressing(path, file) as content:
                while content.read(_BLOCK_BYTES):
                    pass
        except Exception as error:
            return isinstance(error, EOFError)
    return False


def _suffix(path: str) -> str:
    return os.path.splitext(file_name(path))[1]
