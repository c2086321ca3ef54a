"""One partition of a stored table, rebuilt from its log."""

from collections.abc import Iterable, Sequence

from dstreams.checkpoint.manifest import Range
from dstreams.inspection.standins import Loader
from dstreams.state.log import Changes
from dstreams.state.table import Table
from dstreams.state.versions import NOWHERE


class StoredTable(Table):
    """It begins empty, and is only read, so it writes no log of its own."""

    def __init__(self, with_times: bool = True) -> None:
        super().__init__((), NOWHERE, is_resident=False)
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
            self.apply(changes if self._with_times else changes._replace(stamps=None, timers=()))
        self._version = list(version)
