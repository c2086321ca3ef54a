"""The watched files, kept in step with the file system by polling."""

import logging
import os
import stat
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from dstreams.sources.file_identity import GONE, fingerprint_at, generation, opened, unrotated
from dstreams.sources.file_journal import File
from dstreams.sources.file_listing import FEW_FILES, Listing
from dstreams.sources.file_successors import Successors, is_at
from dstreams.storage.lines import is_compressed

# A file that has not changed for this long is finished, and its end closes its last record.
QUIET_MILLISECONDS = 5000

# A second change within one tick of the file system's clock leaves a file's dates as they are.
_TICK_NANOSECONDS = 50_000_000

_log = logging.getLogger("dstreams")


class FileTable:
    def __init__(self, pattern: str, now: Callable[[], int], stored: Iterable[File]) -> None:
        self._now = now
        self._started_at = now()
        # All by number. `changed` is for the journal to clear.
        self.files = {file.number: file for file in sorted(stored, key=attrgetter("number"))}
        self.unread = {n: file for n, file in self.files.items() if file.size > file.seen}
        self.changed: set[int] = set()
        self._changed_at: dict[int, int] = {}
        # From a file that may be a rotation in progress to the file that it is a copy of.
        self._originals: dict[int, int] = {}
        self._next_number = max(self.files, default=0) + 1
        self.by_path = {file.path: file for file in self.files.values()}
        self._by_inode = {file.inode: file for file in self.files.values()}
        # A listing can miss a file that is renamed meanwhile, so one miss does not forget it.
        self._missing = [f for f in self.files.values() if self.by_path[f.path] is not f]
        self._doubtful = set(self.by_path)
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._lap: list[str] = []
        self.listing = Listing(pattern, {path.rpartition(os.sep)[0] for path in self.by_path})

    def poll(self, is_last_chance: bool = False) -> None:
        if not self.listing.is_reachable():
            return
        arrivals: dict[str, os.stat_result] = {}
        departed: list[File] = []
        due, self._doubtful = self._due(), set()
        for path in due:
            self._look_at(path, arrivals, departed)
        # Listed second, so that it holds the new names of the files that were just missed.
        for path in self.listing.refresh():
            if path not in due or (path not in self.by_path and path not in arrivals):
                self._look_at(path, arrivals, departed)
        for status in list(arrivals.values()):
            if (known := self._by_inode.get(status.st_ino)) and self._is_placed(known):
                self._look_at(known.path, arrivals, departed)
        if departed or self._missing:
            self._follow(departed, arrivals, is_last_chance)
        for path in sorted(arrivals, key=partial(self._reading_order, arrivals)):
            if path not in self.by_path and self.listing.matches(path):
                self.admit(path)

    def keep_newest_in_view(self) -> None:
        """After the first poll, dates are the only hint at which files are being written."""
        newest = sorted(self.by_path.values(), key=attrgetter("modified"))[-FEW_FILES:]
        self._recent = OrderedDict.fromkeys(file.path for file in newest)

    def doubt(self, file: File) -> None:
        """Have the next poll look at this file closely."""
        file.changed = 0
        self._doubtful.add(file.path)

    def is_quiet(self, file: File) -> bool:
        changed_at = self._changed_at.get(file.number, self._started_at)
        return self._now() - changed_at >= QUIET_MILLISECONDS

    def may_be_rotation(self, file: File) -> bool:
        """Whether it is a copy of a watched file, which may be about to be truncated."""
        return self._originals.get(file.number) in self.files

    def advance(self, file: File, offset: int, seen: int, fingerprint: int) -> None:
        file.offset, file.seen, file.fingerprint = offset, seen, fingerprint
        self._originals.pop(file.number, None)
        self._note_change(file)

    def admit(self, path: str) -> File | None:
        file = File(self._next_number, path, 0, 0)
        try:
            with opened(path) as descriptor:
                status, file.generation = os.fstat(descriptor), generation(descriptor)
        except GONE:
            self._doubtful.add(path)
            return None
        # A second name for a known file: a link, or a rename that the next poll will see.
        known = self._by_inode.get(status.st_ino)
        if known and known.generation == file.generation and self._is_same(known, path, status):
            self._doubtful.add(path)
            return None
        self._next_number += 1
        self.files[file.number] = file
        self._place(file, path, status)
        return file

    def forget(self, file: File) -> None:
        self._displace(file)
        if self._by_inode.get(file.inode) is file:
            del self._by_inode[file.inode]
        del self.files[file.number]
        self._changed_at.pop(file.number, None)
        self._originals.pop(file.number, None)
        self.changed.add(file.number)

    def _reading_order(self, arrivals: dict[str, os.stat_result], path: str) -> tuple[Any, ...]:
        """By name, except that a log's rotations come before it, oldest first."""
        live = unrotated(os.path.splitext(path)[0] if is_compressed(path) else path)
        if live != path and (live in arrivals or live in self.by_path):
            return live, 0, arrivals[path].st_mtime_ns, path
        return path, 1

    def _due(self) -> set[str]:
        """Every file if they are few. Otherwise the latest to change, and the others in turn."""
        if len(self.by_path) <= 2 * FEW_FILES:
            return {*self._doubtful, *self.by_path}
        self._lap = self._lap or list(self.by_path)
        turn = self._lap[-FEW_FILES:]
        del self._lap[-FEW_FILES:]
        return {*self._doubtful, *self._recent, *turn}

    def _look_at(
        self, path: str, arrivals: dict[str, os.stat_result], departed: list[File]
    ) -> None:
        file, status = self.by_path.get(path), _status(path)
        if file and status:
            stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if stamp == (file.inode, file.size, file.modified, file.changed):
                return
            # An empty file shows no trace of having been filled, copied and truncated.
            was_filled = not file.size and status.st_mtime_ns != file.modified
            if not was_filled and is_at(file, path):
                self._place(file, path, status)
                return
        if file:
            self._displace(file)
            departed.append(file)
        if status:
            arrivals[path] = status
        elif os.path.islink(path) and not os.path.exists(path):
            self._doubtful.add(path)

    def _follow(
        self, departed: list[File], arrivals: dict[str, os.stat_result], is_last_chance: bool
    ) -> None:
        search = Successors(self.listing, arrivals, self.by_path, self.unread)
        missed_before = {file.number for file in self._missing}
        lost = sorted([*self._missing, *departed], key=attrgetter("number"))

        def renamed(file: File) -> str | None:
            path = search.renamed(file)
            return None if path == file.path and not file.size else path

        def saved_again(file: File) -> str | None:
            return None if file.number in missed_before else search.saved_again(file)

        # The surest evidence first, for all files, so that none takes another's successor.
        for find in (renamed, saved_again, search.copied, search.renamed):
            lost = [file for file in lost if not self._move(file, find(file), search)]
        self._missing = []
        for file in lost:
            if (
                file.number not in missed_before
                and file.path not in arrivals
                and not is_last_chance
            ):
                self._missing.append(file)
                continue
            self._pass_over_short_copy(file)
            self.forget(file)
            if file.size > file.seen:
                _log.warning(
                    "%s was removed, replaced or truncated with %d bytes unread.",
                    *(file.path, file.size - file.seen),
                )

    def _pass_over_short_copy(self, file: File) -> None:
        """A copy that lacks the last lines read, which were written just before the truncation."""
        copies = (
            self.files[n] for n, original in self._originals.items() if original == file.number
        )
        for copy in copies:
            if copy.size < file.seen and (mark := fingerprint_at(copy.path, copy.size)) is not None:
                self.advance(copy, copy.size, copy.size, mark)
                return

    def _move(self, file: File, path: str | None, search: Successors) -> bool:
        if path is None:
            return False
        try:
            with opened(path) as descriptor:
                status, new_generation = os.fstat(descriptor), generation(descriptor)
        except GONE:
            return False
        if not self.listing.matches(path):
            search.warn_of_later_rotations(file, path)
        if unread_copy := self.by_path.get(path):
            self.forget(unread_copy)
        if is_compressed(path) and not is_compressed(file.path):
            file.size = file.seen = file.fingerprint = 0
        file.generation = new_generation
        self._place(file, path, status)
        return True

    def _place(self, file: File, path: str, status: os.stat_result) -> None:
        if status.st_size < file.size:
            _log.warning("%s has lost %d unread bytes.", path, file.size - status.st_size)
        if (file.size, file.modified) != (status.st_size, status.st_mtime_ns):
            self._changed_at[file.number] = self._now()
            self._recent[path] = None
            self._recent.move_to_end(path)
            if len(self._recent) > FEW_FILES:
                self._recent.popitem(last=False)
        if self._by_inode.get(file.inode) is file:
            del self._by_inode[file.inode]
        file.path, file.inode, file.size = path, status.st_ino, status.st_size
        file.modified, file.changed = status.st_mtime_ns, status.st_ctime_ns
        self.by_path[path] = self._by_inode[file.inode] = file
        if abs(time.time_ns() - file.changed) < _TICK_NANOSECONDS:
            self.doubt(file)
        if not file.seen:
            self._compare_with_original(file)
        self._note_change(file)

    def _compare_with_original(self, file: File) -> None:
        original = self.by_path.get(unrotated(file.path))
        if original and original.size and original is not file and is_at(original, original.path):
            self._originals.pop(file.number, None)
            length = min(file.size, original.size)
            if 0 < original.seen <= length:
                is_copy = fingerprint_at(file.path, original.seen) == original.fingerprint
            else:
                is_copy = fingerprint_at(file.path, length) == fingerprint_at(original.path, length)
            if is_copy:
                self._originals[file.number] = original.number

    def _displace(self, file: File) -> None:
        if self._is_placed(file):
            del self.by_path[file.path]
        self.unread.pop(file.number, None)

    def _is_placed(self, file: File) -> bool:
        return self.by_path.get(file.path) is file

    def _is_same(self, known: File, path: str, status: os.stat_result) -> bool:
        other = _status(known.path)
        return os.path.samestat(status, other) if other else is_at(known, path)

    def _note_change(self, file: File) -> None:
        self.changed.add(file.number)
        if file.size > file.seen:
            self.unread[file.number] = file
        else:
            self.unread.pop(file.number, None)


def _status(path: str) -> os.stat_result | None:
    """None unless a regular file is there."""
    try:
        status = os.stat(path)
    except GONE:
        return None
    return status if stat.S_ISREG(status.st_mode) else None
