"""One partition of a stored table, rebuilt from its log."""

from collections.abc import Iterable, Sequence
from typing import Any

from dstreams.checkpoint.manifest import Range
from dstreams.inspection.standins import Loader
from dstreams.state.log import Changes
from dstreams.state.timers import Timer


class StoredTable:
    def __init__(self, with_times: bool = True) -> None:
        # Values here are frozen: see dstreams.state.values.
        self.stored: dict[Any, Any] = {}
        self.stamps: dict[Any, int] = {}
        self.timers: dict[Any, tuple[Timer, ...]] = {}
        self._with_times = with_times
        self._version: list[Range] = []

    def lacking(self, version: Sequence[Range]) -> list[Range] | None:
        """What takes the table to this version, or None if a snapshot has replaced its log."""
        if not self._version:
            return list(version)
        *closed, (name, start, end) = self._version
        rest = list(version[len(closed) :])
        if version[: len(closed)] != closed or not rest or rest[0][:2] != (name, start):
            return None
        return [(name, end, rest[0][2]), *rest[1:]] if rest[0][2] >= end else None

    def replay(self, version: Sequence[Range], entries: Iterable[bytes], loader: Loader) -> None:
        """`entries` are those of `lacking(version)`."""
        for entry in entries:
            changes = Changes(*loader.loads(entry))
            self.stored.update(zip(changes.keys, changes.values, strict=True))
            for key in changes.removed:
                self.stored.pop(key, None)
            if self._with_times:
                self._note_times(changes)
        self._version = list(version)

    def _note_times(self, changes: Changes) -> None:
        if changes.stamps:
            self.stamps.update(zip(changes.keys, changes.stamps, strict=True))
        elif changes.keys:
            self.stamps.clear()
        for key in changes.removed:
            self.stamps.pop(key, None)
        for key, timers in changes.timers:
            self.timers[key] = timers
            if not timers:
                del self.timers[key]
