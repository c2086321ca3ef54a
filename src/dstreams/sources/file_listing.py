"""The paths that a pattern matches. A large folder is listed again only when it has changed."""

import fnmatch
import os
import re
import time
from collections.abc import Iterable, Iterator

from dstreams.sources.file_identity import GONE
from dstreams.storage.paths import expand, without_braces
from dstreams.storage.urls import is_hidden

# Files that are still being copied, and get another name when they are whole; editors' backups.
TEMPORARY_ENDINGS = ("._COPYING_", ".tmp", ".part", ".crdownload", "~")
# Up to this many, names are listed and files are checked in every poll.
FEW_FILES = 1000

_WILDCARD = re.compile(r"[*?\[{]")


def is_data(path: str) -> bool:
    return not (is_hidden(os.path.basename(path)) or path.endswith(TEMPORARY_ENDINGS))


def root_of(pattern: str) -> str:
    """The deepest folder that holds all that a pattern can match."""
    if os.path.isdir(pattern):
        return pattern
    return os.path.dirname(_WILDCARD.split(pattern)[0])


class _Folder:
    def __init__(self, path: str, name_pattern: str) -> None:
        self._path = path
        self._name_pattern = name_pattern
        self._matches = re.compile(fnmatch.translate(name_pattern)).match
        # Of every entry, whether it matches or not.
        self.inodes: dict[str, int] = {}
        self.subfolders: set[str] = set()
        self._stamp: tuple[int, int, int] | None = None
        self._stamp_seen_at = 0.0
        self._is_settled = False

    def matches(self, path: str) -> bool:
        name = os.path.basename(path)
        return name == self._name_pattern or (bool(self._matches(name)) and is_data(name))

    def refresh(self, finds_subfolders: bool) -> list[str]:
        """The matching paths that have come, gone or got another inode since the last call."""
        try:
            if not self._may_have_changed():
                return []
            with os.scandir(self._path) as entries:
                inodes = {entry.path: entry.inode() for entry in entries}
        except GONE:
            inodes, self._stamp = {}, None
        differences = inodes.items() ^ self.inodes.items()
        self.inodes = inodes
        changed = [path for path, _ in differences if self.matches(path)]
        if finds_subfolders:
            self.subfolders.difference_update(changed)
            self.subfolders.update(filter(os.path.isdir, changed))
        return changed

    def _may_have_changed(self) -> bool:
        status = os.stat(self._path)
        stamp = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        if stamp != self._stamp:
            self._stamp, self._stamp_seen_at, self._is_settled = stamp, time.monotonic(), False
        was_settled = self._is_settled
        # A second change within one tick of the file system's clock leaves the stamp as it is.
        tick = 0.05 if status.st_mtime_ns % 10**9 else 2
        self._is_settled = time.monotonic() - self._stamp_seen_at > tick
        return not was_settled or len(self.inodes) <= FEW_FILES


class Listing:
    def __init__(self, pattern: str, known_folders: Iterable[str]) -> None:
        self._pattern = pattern
        self._folders: dict[str, dict[str, _Folder]] = {path: {} for path in known_folders}

    def is_reachable(self) -> bool:
        """False while the pattern's own folder is absent, as before a disk is mounted."""
        if os.path.exists(self._pattern):
            return True
        fixed = _WILDCARD.split(self._pattern)[0]
        return fixed not in self._folders and os.path.isdir(os.path.dirname(fixed))

    def refresh(self) -> set[str]:
        """The matching paths that have come, gone or got another inode since the last call."""
        before, self._folders = self._folders, {}
        changed: set[str] = set()

        def visit(path: str, name_pattern: str, finds_subfolders: bool) -> _Folder:
            folder = before.get(path, {}).get(name_pattern) or _Folder(path, name_pattern)
            self._folders.setdefault(path, {})[name_pattern] = folder
            changed.update(folder.refresh(finds_subfolders))
            return folder

        is_literal = os.path.exists(self._pattern)
        for choice in [self._pattern] if is_literal else without_braces(self._pattern):
            if os.path.isdir(choice):
                visit(os.path.normpath(choice), "*", finds_subfolders=False)
                continue
            parents, name_pattern = os.path.split(choice)
            for parent in expand(parents):
                for subfolder in visit(parent, name_pattern, finds_subfolders=True).subfolders:
                    visit(subfolder, "*", finds_subfolders=False)
        for path in before.keys() - self._folders.keys():
            for folder in before[path].values():
                changed.update(filter(folder.matches, folder.inodes))
        return changed

    def matches(self, path: str) -> bool:
        return any(folder.matches(path) for folder in self._views(os.path.dirname(path)))

    def entries(self, folder: str) -> dict[str, int]:
        """The inode of every path in a folder, also of those that do not match."""
        return next((view.inodes for view in self._views(folder)), {})

    def _views(self, folder: str) -> Iterator[_Folder]:
        return iter(self._folders.get(folder, {}).values())
