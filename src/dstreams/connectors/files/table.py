"""The watched files, kept in step with the file system by polling."""

import contextlib
import logging
import os
import stat
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from dstreams.connectors.files.checksums import LEAST_SUMMED_BY_WORKERS, SpanSums, joined_checksum
from dstreams.connectors.files.journal import File
from dstreams.connectors.files.listing import FEW_FILES, Listing
from dstreams.connectors.files.rotation.cuts import link_cut_lines
from dstreams.connectors.files.rotation.identity import (
    GONE,
    SAMPLE_BYTES,
    extended_checksum,
    fingerprint,
    fingerprint_at,
    folder_identity,
    generation,
    is_rewritten,
    opened,
    rotation_order,
    uncompressed_name,
    unrotated,
)
from dstreams.connectors.files.rotation.returns import Return, compare, may_be_half_copied
from dstreams.connectors.files.rotation.successors import Successors, is_at
from dstreams.connectors.files.writers import Writers, has_writer
from dstreams.storage.lines import Span, is_compressed

# This many files are remembered after they have gone, or as many as were ever watched at once.
_LEAST_GONE = 10_000
# A file that grows is compared in full only if its pause makes up for that, at this rate.
_COMPARED_BYTES_PER_MILLISECOND = 10_000
# How much a launch reads for the checksums of files that it has not read itself.
_CHECKSUMS_AT_LAUNCH_BYTES = 1 << 30
# A second change within one tick of the file system's clock leaves a file's dates as they are.
_TICK_NANOSECONDS = 50_000_000

_log = logging.getLogger("dstreams")


class FileTable:
    def __init__(
        self, pattern: str, has_partitions: bool, now: Callable[[], int], stored: Iterable[File]
    ) -> None:
        self.writers = Writers(now)
        # All by number, with those that have gone. `changed` is for the journal to clear.
        self.files = {file.number: file for file in sorted(stored, key=attrgetter("number"))}
        present = [file for file in self.files.values() if not file.is_gone]
        self.unread = {file.number: file for file in present if file.size > file.seen}
        self.changed: set[int] = set()
        self._gone = OrderedDict((f.path, f) for f in self.files.values() if f.is_gone)
        self._gone_by_inode = {file.inode: file for file in self._gone.values()}
        self._most_gone = max(_LEAST_GONE, len(self._gone), len(present))
        self._folder_identity = cache(folder_identity)
        for file in present:
            if file.folder is None:
                # Rows of format 1 lack these.
                file.folder = self._folder_identity(os.path.dirname(file.path))
                file.target = os.path.realpath(file.path) if os.path.islink(file.path) else ""
        self._is_first_poll = True
        # For files whose latest bytes are left to workers: where those start, and the sum so far.
        self._unsummed: dict[int, tuple[int, int]] = {}
        # From a file that may be a rotation in progress to the file that it is a copy of.
        self._originals: dict[int, int] = {}
        numbers = (max(file.number, file.continued_in) for file in self.files.values())
        self._next_number = max(numbers, default=0) + 1
        self.by_path = {file.path: file for file in present}
        self._by_inode = {file.inode: file for file in present}
        # A listing can miss a file that is renamed meanwhile, so one miss does not forget it.
        self._missing = [f for f in present if self.by_path[f.path] is not f]
        self._doubtful = set(self.by_path)
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._lap: list[str] = []
        folders = {file.path.rpartition(os.sep)[0] for file in self.files.values()}
        self.listing = Listing(pattern, folders, has_partitions)

    def poll(self, is_last_chance: bool = False) -> None:
        if not self.listing.is_reachable():
            return
        self._folder_identity.cache_clear()
        self._most_gone = max(self._most_gone, len(self.by_path))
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
        if arrivals and self._gone:
            self._take_back(arrivals)
        first_new, before = self._next_number, [replace(file) for file in departed]
        if departed or self._missing:
            self._follow(departed, arrivals, is_last_chance)
        for path in sorted(arrivals, key=partial(self._reading_order, arrivals)):
            if path not in self.by_path and self.listing.matches(path):
                self.admit(path)
        for row in before:
            copy, truncated = self.files.get(row.number), self.by_path.get(row.path)
            if copy and truncated and self._is_placed(copy):
                new = (self.files[n] for n in range(first_new, self._next_number))
                link_cut_lines(row, copy, truncated, new)
        self._is_first_poll = False

    def keep_newest_in_view(self) -> None:
        """After the first poll, dates are the only hint at which files are being written."""
        newest = sorted(self.by_path.values(), key=attrgetter("modified"))[-FEW_FILES:]
        self._recent = OrderedDict.fromkeys(file.path for file in newest)

    def doubt(self, file: File) -> None:
        """Have the next poll look at this file closely."""
        file.changed = 0
        self._doubtful.add(file.path)

    def fill_checksums(self) -> None:
        """For files that were left out or come from format 1, the newest first."""
        room = _CHECKSUMS_AT_LAUNCH_BYTES
        unknown = (f for f in self.by_path.values() if f.checksum is None and f.seen > SAMPLE_BYTES)
        for file in sorted(unknown, key=attrgetter("modified"), reverse=True):
            if file.seen <= room:
                room -= file.seen
                self._sum_up(file, 0, 0)
                self.changed.add(file.number)

    def is_ready(self, file: File, can_wait: bool) -> bool:
        """Move a file that has come back past what was read of it. False while that is open."""
        if file.seen or file.offset or (earlier := self._gone.get(file.path)) is None:
            return True
        is_active = can_wait and not self.writers.is_quiet(file)
        if may_be_half_copied(earlier, file) and (is_active or has_writer(file.path)):
            return False
        verdict = compare(earlier, file)
        if verdict is Return.SAME:
            if earlier.folder == file.folder and earlier.modified != file.modified:
                _log.warning(
                    "%s has come back with the %d bytes that were read of it, which are left out. "
                    "To have them read again, give it another name.",
                    *(file.path, earlier.seen),
                )
            self.leave_out(file, earlier.offset, earlier.seen, earlier.fingerprint)
            file.checksum, file.head = earlier.checksum, earlier.head
            file.is_unended = earlier.is_unended
        elif verdict is Return.OLDER and (mark := fingerprint_at(file.path, file.size)) is not None:
            _log.warning("%s is an older copy of a file that was read. Leaving it out.", file.path)
            self.advance(file, file.size, file.size, mark)
        self.forget(earlier)
        return True

    def may_be_rotation(self, file: File) -> bool:
        """Whether it is a copy of a watched file, which may be about to be truncated."""
        original = self.files.get(self._originals.get(file.number, 0))
        return original is not None and not original.is_gone

    def advance(self, file: File, offset: int, seen: int, fingerprint: int) -> None:
        start, checksum = (file.seen, file.checksum) if SAMPLE_BYTES < file.seen <= seen else (0, 0)
        start, checksum = self._unsummed.get(file.number, (start, checksum))
        self.leave_out(file, offset, seen, fingerprint)
        # Of a shorter file, the fingerprint covers every byte.
        if checksum is None or seen <= SAMPLE_BYTES:
            return
        if seen - start < LEAST_SUMMED_BY_WORKERS or is_compressed(file.path):
            self._sum_up(file, checksum, start)
            return
        self._unsummed[file.number] = start, checksum
        if start < SAMPLE_BYTES:
            file.head = fingerprint_at(file.path, SAMPLE_BYTES)

    def settle_checksums(self, sums: Mapping[tuple[int, int, int], SpanSums]) -> bool:
        """Take in what workers have summed, and read the rest. Return whether there was any."""
        unsummed, self._unsummed = self._unsummed, {}
        for number, (start, checksum) in unsummed.items():
            if file := self.files.get(number):
                span = Span(file.path, start, file.seen)
                found = sums.get((file.inode, file.seen, file.fingerprint), {})
                with contextlib.suppress(*GONE):
                    file.checksum = joined_checksum(span, file.fingerprint, checksum, found)
                self.changed.add(number)
        return bool(unsummed)

    def leave_out(self, file: File, offset: int, seen: int, fingerprint: int) -> None:
        """Advance without reading the bytes that are passed."""
        file.offset, file.seen, file.fingerprint = offset, seen, fingerprint
        file.checksum, file.is_unended = None, False
        self._unsummed.pop(file.number, None)
        self._originals.pop(file.number, None)
        self._note_change(file)

    def _sum_up(self, file: File, checksum: int, start: int) -> None:
        """Extend the checksum of the first `start` bytes to all that is seen."""
        with contextlib.suppress(*GONE), opened(file.path) as descriptor:
            extended = extended_checksum(descriptor, checksum, start, file.seen)
            head = fingerprint(descriptor, SAMPLE_BYTES) if start < SAMPLE_BYTES else file.head
            # Otherwise it was rotated meanwhile.
            if fingerprint(descriptor, file.seen) == file.fingerprint:
                file.checksum, file.head = extended, head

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
        self._let_go(file)
        del self.files[file.number]

    def _let_go(self, file: File) -> None:
        """Take the file out of every index."""
        self._displace(file)
        if self._gone.get(file.path) is file:
            del self._gone[file.path]
        for index in self._by_inode, self._gone_by_inode:
            if index.get(file.inode) is file:
                del index[file.inode]
        self.writers.forget(file)
        self._originals.pop(file.number, None)
        self.changed.add(file.number)

    def _remember(self, file: File) -> None:
        """Keep the row of a file that has gone, in case it comes back."""
        if not (file.seen or file.offset):
            self.forget(file)
            return
        if earlier := self._gone.get(file.path):
            self.forget(earlier)
        self._let_go(file)
        file.is_gone = True
        self._gone[file.path] = self._gone_by_inode[file.inode] = file
        if len(self._gone) > self._most_gone:
            self.forget(next(iter(self._gone.values())))

    def _take_back(self, arrivals: dict[str, os.stat_result]) -> None:
        """Go on in the very files that had gone, under whatever names they have now."""
        search = Successors(self.listing, arrivals, self.by_path, self.unread)
        for path, status in arrivals.items():
            for file in self._gone_by_inode.get(status.st_ino), self._gone.get(path):
                if not (file and file.is_gone and file.number in self.files):
                    continue
                # Without a generation, a new file may have both the inode and the content.
                if not (file.generation or not file.folder or file.modified == status.st_mtime_ns):
                    continue
                new_path = search.renamed(file) or (None if file.folder else search.copied(file))
                if new_path and not is_rewritten(new_path, file.seen, file.checksum):
                    self._let_go(file)
                    file.is_gone = False
                    if not self._move(file, new_path):
                        self._remember(file)

    def _reading_order(self, arrivals: dict[str, os.stat_result], path: str) -> tuple[Any, ...]:
        """By name, except that a log's rotations come before it, oldest first."""
        live = unrotated(uncompressed_name(path))
        if live != path and (live in arrivals or live in self.by_path):
            return live, 0, arrivals[path].st_mtime_ns, rotation_order(path), path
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
                if not (self._is_rewritten(file, status) and is_at(file, path)):
                    self._place(file, path, status)
                    return
                self.forget(file)
                file = None
        if file:
            self._displace(file)
            departed.append(file)
        if status:
            arrivals[path] = status
        elif os.path.islink(path) and not os.path.exists(path):
            self._doubtful.add(path)

    def _is_rewritten(self, file: File, status: os.stat_result) -> bool:
        """Whether what was read has changed between the two ends that a fingerprint covers."""
        if file.seen <= 2 * SAMPLE_BYTES or (status.st_mtime_ns == file.modified and file.changed):
            return False
        has_grown = status.st_size > file.size
        if has_grown or status.st_mtime_ns == file.modified:
            affordable = self.writers.idle_milliseconds(file) * _COMPARED_BYTES_PER_MILLISECOND
            if file.seen > affordable and not (has_grown and self._is_first_poll):
                return False
        elif file.checksum is None:
            _log.warning("%s has a new date and the same size. It is not read again.", file.path)
        return is_rewritten(file.path, file.seen, file.checksum)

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

        before = [replace(file) for file in lost]
        # The surest evidence first, for all files, so that none takes another's successor.
        for find in (renamed, saved_again, search.copied, search.renamed):
            lost = [file for file in lost if not self._move(file, find(file))]
        self._note_lost_folders(lost)
        for row in before:
            file = self.files.get(row.number)
            # In a folder that was copied back, dates tell nothing.
            if file and file.folder == row.folder != 0 and self.listing.matches(row.path):
                is_followed = self._is_placed(file)
                if is_followed or row.path in arrivals:
                    for path in search.later_rotations(row, file.path if is_followed else None):
                        self.admit(path)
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
            self._remember(file)
            if file.size > file.seen:
                _log.warning(
                    "%s was removed, replaced or truncated with %d bytes unread.",
                    *(file.path, file.size - file.seen),
                )

    def _note_lost_folders(self, lost: list[File]) -> None:
        """Mark the files whose folder has gone, is another one, or has lost all of several."""
        counts = Counter(os.path.dirname(file.path) for file in lost)
        emptied = {
            folder
            for folder, count in counts.items()
            if count > 1 and self.by_path.keys().isdisjoint(self.listing.entries(folder))
        }
        for file in lost:
            folder = os.path.dirname(file.path)
            if folder in emptied or self._folder_identity(folder) != file.folder:
                file.folder = 0

    def _pass_over_short_copy(self, file: File) -> None:
        """A copy that lacks the last lines read, which were written just before the truncation."""
        copies = (
            self.files[n] for n, original in self._originals.items() if original == file.number
        )
        for copy in copies:
            if copy.size < file.seen and (mark := fingerprint_at(copy.path, copy.size)) is not None:
                self.advance(copy, copy.size, copy.size, mark)
                return

    def _move(self, file: File, path: str | None) -> bool:
        if path is None:
            return False
        try:
            with opened(path) as descriptor:
                status, new_generation = os.fstat(descriptor), generation(descriptor)
        except GONE:
            return False
        if unread_copy := self.by_path.get(path):
            self.forget(unread_copy)
        if is_compressed(path) and not is_compressed(file.path):
            file.size = file.seen = file.fingerprint = 0
            file.checksum = None
            self._unsummed.pop(file.number, None)
        file.generation = new_generation
        self._place(file, path, status)
        return True

    def _place(self, file: File, path: str, status: os.stat_result) -> None:
        if status.st_size < file.size:
            _log.warning("%s has lost %d unread bytes.", path, file.size - status.st_size)
        if (file.size, file.modified) != (status.st_size, status.st_mtime_ns):
            self.writers.note_change(file, status.st_size)
            self._recent[path] = None
            self._recent.move_to_end(path)
            if len(self._recent) > FEW_FILES:
                self._recent.popitem(last=False)
        if self._by_inode.get(file.inode) is file:
            del self._by_inode[file.inode]
        if (file.path, file.inode) != (path, status.st_ino) or not file.changed:
            file.target = os.path.realpath(path) if os.path.islink(path) else ""
        file.folder = self._folder_identity(os.path.dirname(path))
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
