"""The write-ahead log of a socket: numbered files of whole lines. Any thread may use it."""

import glob
import os
import threading
from collections import OrderedDict

from dstreams.errors import DamagedDataError
from dstreams.sources.contract import Amount
from dstreams.sources.line_counts import end_after_lines
from dstreams.storage.durable import open_private, sync_with_name
from dstreams.storage.entries import Extent
from dstreams.storage.leases import Lease, lease
from dstreams.storage.lines import Span, last_line_end

# A file's number, and the start, end and number of some of its lines.
Piece = tuple[int, int, int, int]

_FIRST_ROOM = 1 << 20


class SocketLog:
    def __init__(self, prefix: str, durable: bool, position: tuple[int, int]) -> None:
        self._prefix = prefix
        self._durable = durable
        # Everything before this offset of this file is planned.
        self.position = position
        self._changed = threading.Condition()
        self._room = _FIRST_ROOM
        self._is_closed = False
        self._synced: set[Extent] = set()
        self._files: OrderedDict[int, tuple[Lease, int]] = OrderedDict()
        found = (path.removeprefix(prefix) for path in glob.glob(f"{glob.escape(prefix)}*"))
        for number in sorted(int(text) for text in found if text.isdecimal()):
            if number >= position[0]:
                path = self.path(number)
                # A crash may have cut the last line. The sender's next connection has none of it.
                self._files[number] = lease(path), last_line_end(path, 0, os.path.getsize(path))
        self._writing = max(self._files, default=position[0] - 1) + 1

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
                self._files[self._writing] = held, file.tell()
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
            while self._files and next(iter(self._files)) < self.position[0]:
                self._files.popitem(last=False)
            pieces: list[Piece] = []
            room, lines_left = limit
            for number, (held, size) in self._files.items():
                if room <= 0 or lines_left == 0:
                    break
                start = self.position[1] if number == self.position[0] else 0
                end, lines = end_after_lines(Span(held.path, start, size), lines_left)
                pieces.append((number, start, end, lines))
                self._move_past(pieces[-1])
                room -= end - start
                lines_left = lines_left and lines_left - lines
            self._changed.notify_all()
        return pieces

    def retake(self, pieces: list[Piece]) -> None:
        with self._changed:
            for piece in pieces:
                if piece[0] not in self._files or self._files[piece[0]][1] < piece[2]:
                    path = self.path(piece[0])
                    raise DamagedDataError(f"The checkpoint is damaged: {path} is cut short.")
                self._move_past(piece)

    def extents(self) -> list[Extent]:
        """All that is logged, which is synced first."""
        with self._changed:
            extents = [Extent(held.path, 0, size) for held, size in self._files.values()]
        for extent in extents if self._durable else ():
            if extent not in self._synced:
                sync_with_name(extent.path)
        self._synced = set(extents)
        return extents

    def _move_past(self, piece: Piece) -> None:
        number, _, end, _ = piece
        self.position = (number + 1, 0) if end == self._files[number][1] else (number, end)

    def _backlog(self) -> int:
        number, offset = self.position
        return sum(size for n, (_, size) in self._files.items() if n >= number) - offset
