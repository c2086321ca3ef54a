"""Finds where the content of a file went when it left its path: by rename, copy or compression."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from dstreams.connectors.files.journal import File
from dstreams.connectors.files.listing import Listing, is_data
from dstreams.connectors.files.rotation.identity import (
    GONE,
    copy_begins_with,
    fingerprint,
    generation,
    is_named_as_rotation,
    is_rewritten,
    opened,
    origin_keys,
    rotation_keys,
    rotation_order,
    uncompressed_name,
    unrotated,
)
from dstreams.storage.lines import is_compressed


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


def _names(file: File) -> list[str]:
    """The names that rotation may act on. A link that was removed is not followed any further."""
    return [file.path, file.target] if file.target and os.path.lexists(file.path) else [file.path]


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
        for name in _names(file):
            if path is not None:
                break
            path = self._strangers(os.path.dirname(name)).get(file.inode)
            # With no content and no generation, an inode's number alone proves nothing.
            if path and not (file.seen or file.generation or is_named_as_rotation(path, name)):
                return None
        return path if path and path not in self._tracked and is_at(file, path) else None

    def saved_again(self, file: File) -> str | None:
        """Its own path, if a new file there goes on where it ended, as after rsync or an edit."""
        status = self._arrivals.get(file.path)
        if status is None or file.path in self._tracked or not file.seen:
            return None
        # The same content and no more may follow a rotation. If not, it is known when it is read.
        if status.st_size == file.seen == file.size and status.st_mtime_ns != file.modified:
            return None
        is_continued = copy_begins_with(file.path, file.path, file.seen, file.fingerprint)
        is_edited = is_continued and is_rewritten(file.path, file.seen, file.checksum)
        return file.path if is_continued and not is_edited else None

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

    def later_rotations(self, file: File, successor: str | None) -> list[str]:
        """Files that had its name only between two looks, and that no pattern matches.

        `file` is the row as it was before it went to `successor`.
        """
        names = [name for name in _names(file) if unrotated(name) == name]
        found = []
        for path, status in self._rotations(file):
            plain = uncompressed_name(path)
            is_later = status.st_mtime_ns > file.modified or (
                status.st_mtime_ns == file.modified
                and successor is not None
                and rotation_order(path) > rotation_order(successor)
            )
            # data-2024.csv beside data.csv is a rotation only where that is seen to be the custom.
            is_rotation = any(
                unrotated(plain) == name
                and (path.startswith(name) or not (successor or name).startswith(name))
                for name in names
            )
            is_being_compressed = plain != path and os.path.exists(plain)
            if is_later and is_rotation and not (is_being_compressed or self._is_watched(path)):
                found.append((status.st_mtime_ns, rotation_order(path), path))
        return [path for *_, path in sorted(found)]

    def _is_watched(self, path: str) -> bool:
        return path in self._tracked or self._listing.matches(path)

    def _rotations(self, file: File) -> Iterator[tuple[str, os.stat_result]]:
        """The files named as its rotations that nothing has been read of, the oldest first."""
        found = []
        for path in {
            path
            for name in _names(file)
            for key in origin_keys(name)
            for path in self._copies(os.path.dirname(name)).get(key, ())
        }:
            known = self._tracked.get(path)
            if known is None or not (known.seen or known.offset or known.number < file.number):
                try:
                    found.append((path, os.stat(path)))
                except GONE:
                    continue
        # Beside a plain copy, the compressed one is still being written.
        plain = {path for path, _ in found if not is_compressed(path)}
        found = [f for f in found if f[0] in plain or uncompressed_name(f[0]) not in plain]
        return iter(sorted(found, key=lambda f: (f[1].st_mtime_ns, rotation_order(f[0]), f[0])))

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
