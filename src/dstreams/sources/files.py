"""Files in a folder, followed by identity and offset as they arrive and grow."""

import contextlib
import logging
import os
from dataclasses import dataclass
from functools import partial
from typing import Any

from dstreams.engine.operators import ReadEach
from dstreams.rdd.dataset import RDD
from dstreams.sources.contract import Amount, Source, Surroundings
from dstreams.sources.file_identity import fingerprint, read_following
from dstreams.sources.formats import Format
from dstreams.storage.lines import Span
from dstreams.storage.paths import expand, files_at
from dstreams.storage.splitting import divide

# A file that has not grown for this long is finished, and its end closes its last record.
QUIET_MILLISECONDS = 5000
# Files that are still being copied, and get another name when they are whole.
TEMPORARY_ENDINGS = ("._COPYING_", ".tmp", ".part", ".crdownload")

_log = logging.getLogger("dstreams")

Plan = list[tuple[str, int, int, int]]


@dataclass
class _File:
    path: str
    inode: int
    size: int = 0
    modified: int = 0
    changed_at: int = 0
    # Everything before this offset is planned. The fingerprint is of those bytes.
    offset: int = 0
    fingerprint: int = 0

    def advance(self, offset: int) -> None:
        self.fingerprint = fingerprint(self.path, offset)
        self.offset = offset


class FileSource(Source):
    def __init__(
        self, pattern: str, format: Format, skip_existing: bool, max_files: int | None
    ) -> None:
        if max_files is not None and max_files < 1:
            raise ValueError(f"maxFilesPerBatch is {max_files}. It must be 1 or more.")
        self.description = self._pattern = pattern
        self._format = format
        self._skip_existing = skip_existing
        self._max_files = max_files
        self._files: dict[tuple[int, int], _File] = {}
        self._missed_once: set[tuple[int, int]] = set()
        self._is_watching = True

    def start(self, surroundings: Surroundings, position: Any) -> None:
        self.surroundings = surroundings
        if not expand(self._pattern):
            if surroundings.is_draining:
                raise FileNotFoundError(
                    f"No file or folder matches {self._pattern}. Check the path."
                )
            _log.warning("Nothing matches %s yet. Waiting for it.", self._pattern)
        self._scan()
        self._is_watching = not surroundings.is_draining
        if position is not None:
            by_inode = {file.inode: file for file in self._files.values()}
            for _, inode, offset, mark in position:
                if (file := by_inode.get(inode)) and fingerprint(file.path, offset) == mark:
                    file.advance(offset)
        elif self._skip_existing and self._is_watching and self._files:
            for file in self._files.values():
                with contextlib.suppress(FileNotFoundError):
                    file.advance(file.size)
            _log.warning(
                "Leaving out %d files that were already in %s. To read them, pass "
                "newFilesOnly=False or use --drain.",
                len(self._files),
                self._pattern,
            )

    def plan(self, limit: Amount) -> Plan | None:
        if self._is_watching:
            self._scan()
        plan: Plan = []
        room = limit.bytes
        for key, file in self._files.items():
            if room <= 0 or len(plan) == self._max_files:
                break
            if file.offset == file.size or key in self._missed_once:
                continue
            start = file.offset
            try:
                end = self._end_of_records(file, file.size if self._max_files else start + room)
                file.advance(end)
            except FileNotFoundError:
                if self._is_watching:  # Renamed this instant: the next scan finds it.
                    continue
                raise
            if end > start:
                plan.append((file.path, file.inode, start, end))
                room -= 0 if self._max_files else end - start
        return plan or None

    def replay(self, plan: Plan) -> Plan:
        by_inode = {file.inode: file for file in self._files.values()}
        for _, inode, _, end in plan:
            by_inode[inode].advance(end)
        return plan

    def measure(self, plan: Plan) -> Amount:
        return Amount(sum(end - start for _, _, start, end in plan))

    def read(self, plan: Plan | None) -> RDD:
        context = self.surroundings.context
        spans = [Span(path, start, end) for path, _, start, end in plan or ()]
        inodes = {path: inode for path, inode, _, _ in plan or ()}

        def cut(path: str, start: int, limit: int) -> int:
            with contextlib.suppress(FileNotFoundError):
                end = self._format.record_end(path, start, limit)
                if os.stat(path).st_ino == inodes[path]:
                    return end
            return start

        read = partial(read_following, self._format.read)
        parts = divide(spans, context.defaultParallelism, cut)
        readers = [ReadEach(read, [(s, inodes[s.path]) for s in part]) for part in parts if part]
        return context._read(lambda: readers)

    def position(self) -> list[Any]:
        return [
            (f.path, f.inode, f.offset, f.fingerprint) for f in self._files.values() if f.offset
        ]

    def stop(self) -> None:
        self._is_watching = False
        self._max_files = 0

    def _end_of_records(self, file: _File, limit: int) -> int:
        """Where the batch's share of the file ends: by `limit`, unless one record is longer."""
        if limit < file.size:
            end = self._format.record_end(file.path, file.offset, limit)
            if end > file.offset:
                return end
            return self._end_of_records(file, file.offset + 2 * (limit - file.offset))
        is_quiet = self.surroundings.now() - file.changed_at >= QUIET_MILLISECONDS
        if is_quiet or not self._is_watching:
            return file.size
        return self._format.record_end(file.path, file.offset, file.size)

    def _scan(self) -> None:
        missed = set(self._files)
        for match in expand(self._pattern):
            for path in files_at(match):
                if path == self._pattern or not path.endswith(TEMPORARY_ENDINGS):
                    with contextlib.suppress(FileNotFoundError):
                        missed.discard(self._observe(path, os.stat(path)))
        # A listing can miss a file that is renamed meanwhile, so one miss does not forget it.
        for key in missed & self._missed_once:
            file = self._files.pop(key)
            if file.offset < file.size:
                _log.warning(
                    "%s went away with %d bytes unread.", file.path, file.size - file.offset
                )
        self._missed_once = missed - self._missed_once

    def _observe(self, path: str, status: os.stat_result) -> tuple[int, int]:
        key = status.st_dev, status.st_ino
        file = self._files.get(key)
        if file is None:
            file = self._files[key] = _File(path, status.st_ino)
        if (file.path, file.size, file.modified) != (path, status.st_size, status.st_mtime_ns):
            if file.offset and file.fingerprint != fingerprint(path, file.offset):
                file.offset = 0
            file.path, file.size, file.modified = path, status.st_size, status.st_mtime_ns
            file.changed_at = self.surroundings.now()
        return key
