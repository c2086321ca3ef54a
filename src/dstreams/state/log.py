"""The log of one partition of state. Replaying a version's extents in order gives its table."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dstreams.engine.task import Task
from dstreams.pipeline.flow import Portion
from dstreams.state.versions import Place, Version, entries_of
from dstreams.storage.entries import Extent, append_entries
from dstreams.storage.pickles import dumps_flat, loads
from dstreams.storage.remote_files import make_durable

# A snapshot replaces the log once the log is this many times the size of the live state. A large
# table's log grows less, because a lost worker waits for all of it to be replayed.
_GROWTH = 3
_GROWTH_IF_LARGE = 1.5
_LARGE_KEYS = 200_000
_LEAST_BYTES = 64 << 10
# A snapshot advances faster than the log grows, yet no batch pays for the whole of it.
_SNAPSHOT_PACE = 4
_LEAST_SLICE_BYTES = 1 << 20


class Changes(NamedTuple):
    keys: Sequence[Any]
    values: Sequence[Any]
    # When each key last had a record, if keys time out. In event time, when it falls due.
    stamps: Sequence[int] | None = None
    removed: Sequence[Any] = ()
    # Pairs of a key and all its timers, which may be none.
    timers: Sequence[Any] = ()

    @property
    def length(self) -> int:
        return max(len(self.keys), len(self.removed), len(self.timers))

    @property
    def mentions(self) -> int:
        return len(self.keys) + len(self.removed) + len(self.timers)

    def part(self, start: int, count: int) -> "Changes":
        window = slice(start, start + count)
        stamps = self.stamps and self.stamps[window]
        removed, timers = self.removed[window], self.timers[window]
        return Changes(self.keys[window], self.values[window], stamps, removed, timers)


class _Segment:
    """A file that only this process appends to."""

    def __init__(self, task: Task, place: Place) -> None:
        self.extent = Extent(task.new_file(place.folder), 0, 0)
        self._nodes = task.other_nodes
        self.keys = 0
        self.length = 0
        self._durable = place.durable
        self._synced = 0

    def append(self, changes: Changes, start: int, portion: Portion) -> int:
        """Append a portion of the changes from `start` on, and return where it ends."""
        part = changes.part(start, portion.count)
        entry = dumps_flat(tuple(part))
        path, _, end = self.extent
        self.extent = append_entries(path, [entry], end)._replace(start=0)
        self.keys += part.mentions
        self.length += part.length
        portion.adjust(part.length, len(entry))
        return start + part.length

    def sync(self) -> None:
        if self._durable and self._synced < self.extent.end:
            make_durable(self.extent.path, self._nodes, is_new=not self._synced)
            self._synced = self.extent.end


class Log:
    def __init__(self, version: Version, place: Place) -> None:
        self._place = place
        # Extents that no longer grow, and how many keys they mention.
        self._closed = version
        self._closed_keys = 0
        self._tail: _Segment | None = None
        self._bytes_per_key: float | None = None
        self._portion = Portion(1 << 20)
        self._bytes_at_last_sync = self._bytes
        self._snapshot: tuple[Changes, _Segment] | None = None

    @property
    def version(self) -> Version:
        return (*self._closed, self._tail.extent) if self._tail else self._closed

    @property
    def files(self) -> tuple[str, ...]:
        unfinished = [self._snapshot[1].extent] if self._snapshot else []
        return tuple(extent.path for extent in (*self.version, *unfinished))

    @property
    def mean_key_bytes(self) -> float:
        return self._bytes / max(1, self._keys)

    @property
    def _bytes(self) -> int:
        return sum(extent.end - extent.start for extent in self.version)

    @property
    def _keys(self) -> int:
        return self._closed_keys + (self._tail.keys if self._tail else 0)

    def replay(self) -> Iterator[Changes]:
        for entry in entries_of(self._closed):
            changes = Changes(*loads(entry))
            self._closed_keys += changes.mentions
            yield changes

    def append(self, task: Task, changes: Changes) -> None:
        start = 0
        while start < changes.length:
            self._tail = self._tail or _Segment(task, self._place)
            start = self._tail.append(changes, start, self._portion)

    def needs_snapshot(self, live_keys: int) -> bool:
        if self._snapshot or self._bytes < _LEAST_BYTES:
            return False
        # Counting keys alone would miss one huge value that is rewritten in every batch.
        self._bytes_per_key = self._bytes_per_key or self._bytes / self._keys
        growth = _GROWTH_IF_LARGE if live_keys > _LARGE_KEYS else _GROWTH
        return max(self._keys, self._bytes / self._bytes_per_key) > growth * live_keys

    def begin_snapshot(self, task: Task, contents: Changes) -> None:
        """Start to replace the log so far by `contents`, which is what replaying it gives."""
        if self._tail:
            self._tail.sync()
        self._closed, self._closed_keys, self._tail = self.version, self._keys, None
        self._snapshot = contents, _Segment(task, self._place)

    def end_batch(self) -> None:
        if self._snapshot:
            self._advance_snapshot(*self._snapshot)
        if self._tail:
            self._tail.sync()
        self._bytes_at_last_sync = self._bytes

    def _advance_snapshot(self, contents: Changes, segment: _Segment) -> None:
        logged = self._bytes - self._bytes_at_last_sync
        goal = segment.extent.end + max(_LEAST_SLICE_BYTES, _SNAPSHOT_PACE * logged)
        while segment.length < contents.length:
            if segment.extent.end >= goal:
                return
            segment.append(contents, segment.length, self._portion)
        segment.sync()
        self._closed = (segment.extent,) if segment.keys else ()
        self._closed_keys = segment.keys
        self._bytes_per_key = segment.extent.end / segment.keys if segment.keys else None
        self._snapshot = None
