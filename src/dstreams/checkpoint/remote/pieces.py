"""How a file that grows is kept as objects that cannot."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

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
