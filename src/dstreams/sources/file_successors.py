"""Finds where the content of a file went when it left its path: by rename, copy or compression."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from dstreams.sources.file_identity import (
    GONE,
    copy_begins_with,
    fingerprint,
    generation,
    is_named_as_rotation,
    opened,
    origin_keys,
    rotation_keys,
)
from dstreams.sources.file_journal import File
from dstreams.sources.file_listing import Listing, is_data
from dstreams.storage.lines import is_compressed

_log = logging.getLogger("dstreams")


def is_at(file: File, path: str) -> bool:
    """Whether this very file is at `path`, and still holds what was read of it."""
    try:
        with opened(path) as descriptor:
            return is_open_as(file, descriptor)
    except GONE:
        return False


def is_open_as(file: File, descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return (
        (status.st_ino, generation(descriptor)) == (file.inode, file.generation)
        and fingerprint(descriptor, file.seen) == file.fingerprint
        # With nothing read yet, only the size can show a truncation.
        and (file.seen > 0 or status.st_size >= file.size)
    )


class Successors:
    """Searches one state of the folders. Its indexes are built only when a search needs them."""

    def __init__(
        self,
        listing: Listing,
        arrivals: dict[str, os.stat_result],
        tracked: dict[str, File],
        unread: dict[int, File],
    ) -> None:
        self._listing = listing
        self._arrivals = arrivals
        self._tracked = tracked
        self._unread = unread
        self._arrived_inodes = {status.st_ino: path for path, status in arrivals.items()}
        self._strangers: Callable[[str], dict[int, str]] = cache(self._find_strangers)
        self._copies: Callable[[str], dict[str, list[str]]] = cache(self._index_copies)

    def renamed(self, file: File) -> str | None:
        path = self._arrived_inodes.get(file.inode)
        if path is None:
            path = self._strangers(os.path.dirname(file.path)).get(file.inode)
            # With no content and no generation, an inode's number alone proves nothing.
            if path and not (file.seen or file.generation or is_named_as_rotation(path, file.path)):
                return None
        return path if path and path not in self._tracked and is_at(file, path) else None

    def saved_again(self, file: File) -> str | None:
        """Its own path, if a new file there goes on where it ended, as after rsync or an edit."""
        status = self._arrivals.get(file.path)
        if status is None or file.path in self._tracked or not file.seen:
            return None
        # The same content and no more, written anew, was dropped again on purpose.
        if status.st_size == file.seen == file.size and status.st_mtime_ns != file.modified:
            return None
        is_continued = copy_begins_with(file.path, file.path, file.seen, file.fingerprint)
        return file.path if is_continued else None

    def copied(self, file: File) -> str | None:
        """A copy that rotation made of it, before it was truncated or removed."""
        for path, status in self._rotations(file):
            if file.seen:
                if copy_begins_with(path, file.path, file.seen, file.fingerprint):
                    return path
            # Nothing has been read that could be compared, so an older copy is ruled out by date.
            elif status.st_mtime_ns >= file.modified + (not file.size) and (
                is_compressed(path) or status.st_size >= file.size
            ):
                return path
        return None

    def warn_of_later_rotations(self, file: File, successor: str) -> None:
        """Files that had the watched name only between two looks, and that nothing will read."""
        rotations = dict(self._rotations(file))
        if successor not in rotations:
            return
        for path, status in rotations.items():
            is_later = status.st_mtime_ns > rotations[successor].st_mtime_ns
            if is_later and not self._listing.matches(path) and not path.startswith(successor):
                _log.warning(
                    "%s was rotated more than once unseen, so the %d bytes of %s are not read. "
                    "Watch a pattern that matches the rotated names too.",
                    *(file.path, status.st_size, path),
                )

    def _rotations(self, file: File) -> Iterator[tuple[str, os.stat_result]]:
        """The files named as its rotations that nothing has been read of, the oldest first."""
        index = self._copies(os.path.dirname(file.path))
        found = []
        for path in {path for key in origin_keys(file.path) for path in index.get(key, ())}:
            known = self._tracked.get(path)
            if known is None or not (known.seen or known.offset or known.number < file.number):
                try:
                    found.append((path, os.stat(path)))
                except GONE:
                    continue
        # Beside a plain copy, the compressed one is still being written.
        return iter(sorted(found, key=lambda f: (is_compressed(f[0]), f[1].st_mtime_ns, f[0])))

    def _find_strangers(self, folder: str) -> dict[int, str]:
        entries = self._listing.entries(folder)
        return {entries[path]: path for path in entries.keys() - self._tracked if is_data(path)}

    def _index_copies(self, folder: str) -> dict[str, list[str]]:
        unread: Iterable[str] = (file.path for file in self._unread.values() if not file.seen)
        index = defaultdict(list)
        for path in {*self._strangers(folder).values(), *unread}:
            for key in rotation_keys(path):
                index[key].append(path)
        return index
