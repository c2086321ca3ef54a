"""How a file that grows is kept as objects that cannot."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

from dstreams.errors import DamagedDataError

if TYPE_CHECKING:
    from dstreams.checkpoint.remote.objects import Objects

MAX_PIECE_BYTES = 8 << 20

# A piece is uploaded again as part of one this many times its size. So a log that gains a few
# bytes in each batch stays a few dozen objects, and a restart need not fetch one for each batch.
_MERGE_RATIO = 8
_NAME = re.compile(r"(.+)\.(\d+)\.(\d+)-(\d+)")


class Piece(NamedTuple):
    file: str
    # Of the driver that uploaded it.
    term: int
    start: int
    end: int

    @property
    def name(self) -> str:
        return f"{quote(self.file, safe='')}.{self.term}.{self.start}-{self.end}"

    def address(self, run: str) -> str:
        return f"{run}/data/{self.name}"

    @classmethod
    def named(cls, name: str) -> "Piece | None":
        match = _NAME.fullmatch(name)
        if not match or "/" in unquote(match[1]) or unquote(match[1]) in (".", ".."):
            return None
        return cls(unquote(match[1]), int(match[2]), int(match[3]), int(match[4]))


class Stretch(NamedTuple):
    """A range of a file, and the piece that holds it."""

    piece: Piece
    start: int
    end: int

    def cut_from(self, data: bytes) -> bytes:
        """`data` is the whole piece."""
        return data[self.start - self.piece.start : self.end - self.piece.start]


def pieces_by_file(objects: "Objects", run: str) -> defaultdict[str, set[Piece]]:
    pieces: defaultdict[str, set[Piece]] = defaultdict(set)
    for piece in filter(None, map(Piece.named, objects.list(f"{run}/data"))):
        pieces[piece.file].add(piece)
    return pieces


def upload(objects: "Objects", run: str, folder: str, piece: Piece) -> None:
    path, data = os.path.join(folder, piece.file), b""
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(piece.start)
        data = file.read(piece.end - piece.start)
    if len(data) < piece.end - piece.start:
        raise DamagedDataError(f"{path} was removed or cut short while in use.")
    objects.put(piece.address(run), data)


def download(objects: "Objects", run: str, piece: Piece) -> bytes | None:
    """None if it is missing or has the wrong size."""
    size = piece.end - piece.start
    data = objects.get(piece.address(run)) if size else b""
    return data if data is not None and len(data) == size else None


def chain_of(pieces: Iterable[Piece]) -> list[Piece]:
    """The pieces that make up a file as far as its first gap. Each counts until the next starts.

    A later term overrules an earlier one, whose driver may have uploaded after it lost the lock.
    """
    chain: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: (piece.term, piece.start, -piece.end)):
        reach = chain[-1].end if chain else 0
        is_covered = bool(chain) and piece.term == chain[-1].term and piece.end <= reach
        if piece.start <= reach and not is_covered:
            while chain and chain[-1].start >= piece.start:
                chain.pop()
            chain.append(piece)
    return chain


def stretches_of(chain: Sequence[Piece]) -> list[Stretch]:
    """What counts of each piece of a chain."""
    ends = [piece.start for piece in chain[1:]] + [piece.end for piece in chain[-1:]]
    return [Stretch(piece, piece.start, end) for piece, end in zip(chain, ends, strict=True)]


def covering(pieces: Iterable[Piece], start: int, end: int) -> list[Stretch] | None:
    """The stretches that make up a range of a file. None if the pieces do not reach its end."""
    chain = chain_of(pieces)
    if not chain or chain[-1].end < end:
        return None
    cut = (Stretch(s.piece, max(start, s.start), min(end, s.end)) for s in stretches_of(chain))
    return [stretch for stretch in cut if stretch.start < stretch.end]


def extension(chain: Sequence[Piece], file: str, term: int, end: int) -> list[Piece]:
    """New pieces that take a file to `end`. They replace any from their start on."""
    start = chain[-1].end if chain else 0
    for piece in reversed(chain):
        if end - piece.start > MAX_PIECE_BYTES:
            break
        if _MERGE_RATIO * (piece.end - piece.start) <= end - piece.start:
            start = piece.start
    starts = range(start, end, MAX_PIECE_BYTES) or [start]
    return [Piece(file, term, at, min(end, at + MAX_PIECE_BYTES)) for at in starts]
