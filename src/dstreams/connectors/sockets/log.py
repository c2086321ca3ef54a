"""The write-ahead log of a socket: numbered files of whole lines. Any thread may use it."""

import glob
import os
import threading
import zlib
from collections import OrderedDict
from typing import NamedTuple

from dstreams.checkpoint.manifest import damaged
from dstreams.connectors.line_counts import end_after_lines
from dstreams.storage.durable import open_private, sync_with_name
from dstreams.storage.entries import Extent
from dstreams.storage.leases import Lease, lease
from dstreams.storage.lines import Span, last_line_end
from dstreams.streaming.source import Amount

# A file's number, and the start, end, count and checksum of some of its lines.
Piece = tuple[int, int, int, int, int]
# The file and offset before which everything is planned, and the number, size and checksum of
# each file that is logged.
Position = tuple[int, int, list[tuple[int, int, int]]]

_FIRST_ROOM = 1 << 20


class _File(NamedTuple):
    held: Lease
    size: int
    checksum: int


class SocketLog:
    def __init__(self, prefix: str, durable: bool, position: Position) -> None:
        self._prefix = prefix
        self._durable = durable
        self._at = position[0], position[1]
        self._changed = threading.Condition()
        self._room = _FIRST_ROOM
        self._is_closed = False
        # The bytes that the last plan had no room for.
        self.left_over = 0
        self._synced: set[Extent] = set()
        self._files: OrderedDict[int, _File] = OrderedDict()
        for number, size, checksum in position[2]:
            self._verify(number, 0, size, checksum)
        found = (path.removeprefix(prefix) for path in glob.glob(f"{glob.escape(prefix)}*"))
        for number in sorted(int(text) for text in found if text.isdecimal()):
            if number >= self._at[0]:
                path = self.path(number)
                # A crash may have cut the last line. The sender's next connection has none of it.
                size = last_line_end(path, 0, os.path.getsize(path))
                self._files[number] = _File(lease(path), size, _checksum(path, 0, size))
        self._writing = max(self._files, default=self._at[0] - 1) + 1

    def position(self) -> Position:
        with self._changed:
            logged = [(n, f.size, f.checksum) for n, f in self._files.items() if n >= self._at[0]]
            position = *self._at, logged
        # After the listing, so that all that it lists is synced.
        self.extents()
        return position

    def path(self, number: int) -> str:
        return f"{self._prefix}{number}"

    def append(self, lines: bytes) -> None:
        """Wait while a batch's worth is unplanned. TCP then slows the sender down."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._backlog() < self._room)
            path = self.path(self._writing)
            held = lease(path)
            with open(path, "ab", opener=open_private) as file:
                file.write(lines)
                file.flush()
                earlier = self._files.get(self._writing)
                checksum = zlib.crc32(lines, earlier.checksum if earlier else 0)
                self._files[self._writing] = _File(held, file.tell(), checksum)
            self._changed.notify_all()

    def close(self) -> None:
        """Stop making anyone wait."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def take(self, limit: Amount, wait: bool) -> list[Piece]:
        """Plan the oldest lines. With `wait`, not before the log is full or closed."""
        with self._changed:
            self._room = limit.bytes
            self._changed.notify_all()
            if wait:
                self._changed.wait_for(lambda: self._is_closed or self._backlog() >= self._room)
            self._writing += self._writing in self._files
            while self._files and next(iter(self._files)) < self._at[0]:
                self._files.popitem(last=False)
            pieces: list[Piece] = []
            room, lines_left = limit
            for number, (held, size, _) in self._files.items():
                if room <= 0 or lines_left == 0:
                    break
                start = self._at[1] if number == self._at[0] else 0
                end, lines = end_after_lines(Span(held.path, start, size), lines_left)
                pieces.append((number, start, end, lines, _checksum(held.path, start, end)))
                self._move_past(pieces[-1])
                room -= end - start
                lines_left = lines_left and lines_left - lines
            self.left_over = self._backlog()
            self._changed.notify_all()
        return pieces

    def retake(self, pieces: list[Piece]) -> None:
        with self._changed:
            for piece in pieces:
                self._verify(*piece[:3], piece[4])
                self._move_past(piece)

    def is_all_planned(self) -> bool:
        with self._changed:
            return not self._backlog()

    def extents(self) -> list[Extent]:
        """All that is logged, which is synced first."""
        with self._changed:
            extents = [Extent(held.path, 0, size) for held, size, _ in self._files.values()]
        for extent in extents if self._durable else ():
            if extent not in self._synced:
                sync_with_name(extent.path)
        self._synced = set(extents)
        return extents

    def _verify(self, number: int, start: int, end: int, checksum: int) -> None:
        path = self.path(number)
        if not os.path.exists(path) or _checksum(path, start, end) != checksum:
            raise damaged(f"{path} is missing or fails its checksum")

    def _move_past(self, piece: Piece) -> None:
        number, _, end, _, _ = piece
        self._at = (number + 1, 0) if end == self._files[number].size else (number, end)

    def _backlog(self) -> int:
        number, offset = self._at
        return sum(file.size for n, file in self._files.items() if n >= number) - offset


def _checksum(path: str, start: int, end: int) -> int:
    checksum = 0
    with open(path, "rb") as file:
        file.seek(start)
        while data := file.read(min(1 << 20, end - file.tell())):
            checksum = zlib.crc32(data, checksum)
    return checksum
