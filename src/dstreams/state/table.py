"""One partition of state, in the memory of its worker."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import filterfalse, islice, repeat
from typing import Any

from dstreams.engine.memory import hide_from_collector, return_free_memory
from dstreams.engine.task import Task
from dstreams.pipeline.chunks import Pairs
from dstreams.state.expiry import Expiry
from dstreams.state.log import Changes, Log
from dstreams.state.timers import Timers
from dstreams.state.values import thaw_all
from dstreams.state.versions import Place, Version

_CHUNK_ROWS = 2048


class _Tracked(dict[Any, Any]):
    """Known to the collector from birth, unlike a dict, so that it can be hidden from it."""


class Table:
    def __init__(self, version: Version, place: Place, is_resident: bool) -> None:
        # Values here are frozen: see dstreams.state.values.
        self.stored: dict[Any, Any] = _Tracked()
        self.expiry = Expiry(_Tracked())
        self.timers = Timers(_Tracked)
        # Whether timeouts and timers that go by the batch's time may fire in this batch.
        self.may_expire = True
        if is_resident:
            hide_from_collector()
        self.log = Log(version, place)
        self._most_keys = 0
        for changes in self.log.replay():
            self._apply(changes)

    @property
    def version(self) -> Version:
        return self.log.version

    @property
    def files(self) -> tuple[str, ...]:
        return self.log.files

    def change(
        self,
        task: Task,
        keys: Sequence[Any],
        frozen: Sequence[Any],
        removed: Sequence[Any] = (),
        stamp: int | None = None,
        is_stored: bool = False,
    ) -> None:
        """Set some keys and remove others. With a stamp, the keys that are set can time out.

        `is_stored` says that the caller has already put the values in `stored`.
        """
        stamps = None if stamp is None else [stamp] * len(keys)
        self.record(task, Changes(keys, frozen, stamps, removed), is_stored)

    def record(self, task: Task, changes: Changes, is_stored: bool = False) -> None:
        self.log.append(task, changes)
        self._apply(changes, is_stored)

    def fit_stamps(self, task: Task, now: int | None) -> None:
        """A restart may have added a timeout, which then counts from `now`, or removed one."""
        stamps = self.expiry.stamps
        if now is None:
            # Any change that has no stamps clears them all, also when the log is replayed.
            keys = list(islice(stamps, 1))
        elif len(stamps) < len(self.stored):
            keys = list(filterfalse(stamps.__contains__, self.stored))
        else:
            return
        self.change(task, keys, list(map(self.stored.get, keys)), stamp=now)

    def end_batch(self, task: Task) -> None:
        if self.log.needs_snapshot(len(self.stored) + len(self.timers.of_key)):
            self._shrink()
            stamps = self.expiry.stamps
            contents = Changes(
                tuple(self.stored),
                tuple(self.stored.values()),
                tuple(map(stamps.__getitem__, self.stored)) if stamps else None,
                timers=tuple(self.timers.of_key.items()),
            )
            self.log.begin_snapshot(task, contents)
        self.log.end_batch()

    def chunks(self) -> Iterator[Pairs]:
        keys, values = iter(self.stored), iter(self.stored.values())
        while taken := list(islice(keys, _CHUNK_ROWS)):
            yield Pairs(taken, thaw_all(list(islice(values, _CHUNK_ROWS))))

    def entries(self) -> Iterator[Iterator[Any]]:
        """Each key with its frozen value and its stamp, or with its timers, to move elsewhere."""
        stamps = map(self.expiry.stamps.get, self.stored)
        yield zip(self.stored, zip(self.stored.values(), stamps, strict=True), strict=True)
        yield ((key, (timers,)) for key, timers in self.timers.of_key.items())

    def _apply(self, changes: Changes, is_stored: bool = False) -> None:
        if not is_stored:
            self.stored.update(zip(changes.keys, changes.values, strict=True))
        if changes.stamps:
            self.expiry.touch(changes.keys, changes.stamps)
        elif changes.keys:
            self.expiry.clear()
        if changes.timers:
            self.timers.set(changes.timers)
        self._most_keys = max(self._most_keys, len(self.stored) + len(changes.removed))
        for table in (self.stored, self.expiry.stamps):
            deque(map(table.pop, changes.removed, repeat(None)), maxlen=0)

    def _shrink(self) -> None:
        """A dict keeps its room when keys leave."""
        if len(self.stored) < self._most_keys // 2:
            for table in (self.stored, self.expiry.stamps):
                entries = dict(table.items())
                table.clear()
                table.update(entries)
            self._most_keys = len(self.stored)
            return_free_memory()
