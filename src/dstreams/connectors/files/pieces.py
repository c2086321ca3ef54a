"""Planned ranges of files, which are found and read even if rotation has moved them since."""

import contextlib
import mmap
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO, NamedTuple, cast

from dstreams.connectors.files.format import Format, Lines
from dstreams.connectors.files.rotation.identity import (
    GONE,
    copy_begins_with,
    fingerprint,
    is_named_as_rotation,
    opened,
    uncompressed_name,
)
from dstreams.engine.task import current_task
from dstreams.errors import InputError
from dstreams.storage.compression import decompressing, is_zip, naming_damage, zip_members
from dstreams.storage.lines import Span, is_compressed, read_bytes

_BLOCK_BYTES = 1 << 20
_ATTEMPTS = 10


class FilePiece(NamedTuple):
    path: str
    inode: int
    # In a compressed file, `start` counts decompressed bytes, and `end` is its stored size.
    start: int
    end: int
    # Of the file's first `end` bytes.
    fingerprint: int
    # Whether its last line goes on in the next piece of the plan.
    is_cut: bool = False

    @property
    def span(self) -> Span:
        return Span(self.path, 0 if is_compressed(self.path) else self.start, self.end)


def locate(piece: FilePiece) -> str | None:
    """Where the piece's bytes are now: in its file under any name, or in a copy of that."""
    for path in _candidates(piece):
        if copy_begins_with(path, piece.path, piece.end, piece.fingerprint):
            return path
    return None


def _candidates(piece: FilePiece) -> Iterator[str]:
    with contextlib.suppress(*GONE):
        if os.stat(piece.path).st_ino == piece.inode:
            yield piece.path
    # Behind a link, it is the target that is rotated.
    for name in dict.fromkeys([piece.path, os.path.realpath(piece.path)]):
        with contextlib.suppress(*GONE), os.scandir(os.path.dirname(name)) as listed:
            entries = [entry for entry in listed if entry.is_file()]
            yield from (entry.path for entry in entries if entry.inode() == piece.inode)
            yield piece.path
            yield from sorted(e.path for e in entries if is_named_as_rotation(e.path, name))


def read_share(format: Format, share: tuple[FilePiece, Span]) -> Iterator[Iterable[Any]]:
    """Read a span of a piece. If the file moves or is truncated meanwhile, go on in its copy."""
    piece, span = share
    delivered = 0
    for _ in range(_ATTEMPTS):
        if (path := locate(piece)) is None:
            break
        try:
            for index, chunk in enumerate(_read_at(format, piece, span, path)):
                if index == delivered:
                    delivered += 1
                    yield chunk
            return
        except _Moved:
            continue
    raise InputError(
        f"{piece.path} was removed, replaced or truncated before {span.end - span.start} planned "
        "bytes of it were read. Keep input files until their batch ends, and only append to them."
    )


def read_joined(
    format: Format, following: Sequence[FilePiece], share: tuple[FilePiece, Span]
) -> Iterator[Iterable[Any]]:
    """Read a piece whose last line is cut, and those that it goes on in, as one file."""
    first, span = share
    with _scratch_folder() as folder:
        path = os.path.join(folder, os.path.basename(uncompressed_name(first.path)))
        with open(path, "wb") as file:
            # Formats look for a header at the start.
            if first.start:
                head = first._replace(start=0)
                blocks = _bytes_of(head, head.span._replace(end=min(first.start, _BLOCK_BYTES)))
                file.write(next(blocks, b"")[: first.start])
            start = file.tell()
            for piece in first, *following:
                file.writelines(_bytes_of(piece, piece.span))
            end = file.tell()
        yield from format.read(span._replace(path=path, start=start, end=end))


class _Bytes(Lines):
    def read(self, span: Span) -> Iterator[Any]:
        return read_bytes(span, _BLOCK_BYTES)


def _bytes_of(piece: FilePiece, span: Span) -> Iterator[bytes]:
    return cast(Iterator[bytes], read_share(_Bytes(), (piece, span)))


class _Moved(Exception):
    """The path no longer leads to the planned bytes."""


def _read_at(format: Format, piece: FilePiece, span: Span, path: str) -> Iterator[Iterable[Any]]:
    with contextlib.ExitStack() as stack:
        try:
            descriptor = stack.enter_context(opened(path))
        except GONE:
            raise _Moved from None
        is_packed_since = is_compressed(path) and not is_compressed(piece.path)

        def check(by_name: bool) -> None:
            if not is_packed_since and fingerprint(descriptor, piece.end) != piece.fingerprint:
                raise _Moved
            if by_name and not _leads_to(path, descriptor):
                raise _Moved

        # Formats open the file by name, and all have done so by their first chunk.
        is_opening = True
        try:
            spans: Iterable[Span]
            if is_packed_since:
                spans = [span._replace(path=stack.enter_context(_unpacked(path)))]
            elif is_compressed(path) and piece.start:
                plain = stack.enter_context(_unpacked(path))
                spans = [span._replace(path=plain, start=piece.start, end=os.path.getsize(plain))]
            elif is_zip(path):
                spans = stack.enter_context(contextlib.closing(_members(span._replace(path=path))))
            else:
                # The very span, which may be one that takes a checksum.
                spans = [span if path == span.path else span._replace(path=path)]
            for chunk in chain.from_iterable(format.read(s) for s in spans if s.start < s.end):
                check(by_name=is_opening)
                is_opening = False
                yield chunk
        except (InputError, OSError):
            check(by_name=is_opening)
            raise
        check(by_name=is_opening)


def _leads_to(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except GONE:
        return False


@contextlib.contextmanager
def _unpacked(path: str) -> Iterator[str]:
    """A decompressed copy, since formats can only read a compressed file from its start."""
    with _scratch_folder() as folder:
        plain = os.path.join(folder, os.path.splitext(os.path.basename(path))[0])
        with open(plain, "wb") as file:
            file.writelines(read_bytes(Span(path, 0, 0), _BLOCK_BYTES))
        yield plain


def _scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    """Inside the job's own, which a later launch removes if this one is killed."""
    task = current_task.get()
    scratch = task.settings.scratch if task else None
    return tempfile.TemporaryDirectory(prefix="unpacked-", dir=scratch)


def _members(span: Span) -> Generator[Span, None, None]:
    """Each file of a zip in turn, unpacked, since each has its own header and its own last line."""
    import zipfile

    with naming_damage(span.path), zipfile.ZipFile(span.path) as archive:
        for member in zip_members(archive):
            with _scratch_folder() as folder:
                # Named so that an error shows both the archive and the file.
                plain = archive.extract(member, os.path.join(folder, os.path.basename(span.path)))
                yield span._replace(path=plain, end=member.file_size)


def unpacked_length(path: str, length: int) -> int:
    """How much a compressed file's first `length` bytes hold. 0 if they are not a whole file."""
    if is_zip(path):
        return 0
    with opened(path) as descriptor, contextlib.suppress(EOFError):
        stored = mmap.mmap(descriptor, length, access=mmap.ACCESS_READ)
        with stored, decompressing(path, cast(BinaryIO, stored)) as file:
            return sum(map(len, iter(lambda: file.read(_BLOCK_BYTES), b"")))
    return 0
