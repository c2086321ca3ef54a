"""The state of one operator, as of the last commit in a checkpoint."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from dstreams.checkpoint.locations import open_store
from dstreams.checkpoint.manifest import Entry, Range
from dstreams.engine.hashing import portable_hash
from dstreams.errors import CheckpointError
from dstreams.inspection.reading import Commit, Copies, last_commit, number_of, parts_of, ranges_of
from dstreams.inspection.standins import Loader
from dstreams.inspection.tables import NOWHERE, StoredTable
from dstreams.inspection.views import VIEWS, Chunk, View
from dstreams.state.versions import has_catalog

if TYPE_CHECKING:
    from dstreams.rdd.context import SparkContext
    from dstreams.rdd.rdd import RDD


def states_in(commit: Commit) -> list[Entry]:
    return [entry for entry in commit.manifest.entries if entry.identity.kind in VIEWS]


class _Lookup(NamedTuple):
    """The partition that holds a key, and what it lacks of the last commit."""

    view: View
    place: tuple[str, int]
    table: StoredTable
    version: list[Range]
    lacking: list[Range]


class StoredState:
    """Reads an operator's state from a checkpoint, also while its job runs.

    Each call sees the last commit at that moment, of the latest run or of the one numbered `run`.
    `name` may be left out if the job has only one stateful operator.
    """

    def __init__(
        self, checkpoint: str | os.PathLike[str], name: str | None = None, *, run: int | None = None
    ) -> None:
        self._archive = open_store(os.fspath(checkpoint))
        self._name, self._run = name, run
        self._loader = Loader()
        self._lock = threading.Lock()
        # By run and index, the partitions that `get` has read.
        self._tables: dict[tuple[str, int], StoredTable] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._tables = {}
        self._archive.close()

    def get(self, key: Any, default: Any = None) -> Any:
        """The key's state. Of a window or a join, a list of all that is held for the key.

        The key's partition stays in memory, so a later call reads only what has changed.
        """
        with self._lock, contextlib.closing(Copies(self._archive)) as copies:
            if found := copies.take(self._run, lambda commit: self._look_up(commit, key)):
                view, place, table, version, lacking = found
                # Off the shelf while it changes, in case that fails.
                self._tables.pop(place, None)
                table.replay(version, copies.entries(lacking), self._loader)
                self._tables[place] = table
                return view.value(table.stored[key]) if key in table.stored else default
        return self.gather([value for its_key, value in self.items() if its_key == key], default)

    def items(self) -> Iterator[tuple[Any, Any]]:
        """Every (key, state) of one commit, however long it takes to go through them."""
        return self._items(self._run, self._loader)

    def asDict(self) -> dict[Any, Any]:
        """What `get` gives for each key, all of one commit."""
        if not self._repeats_keys():
            return dict(self.items())
        grouped: dict[Any, list[Any]] = {}
        for key, value in self.items():
            grouped.setdefault(key, []).append(value)
        return grouped

    def rdd(self, sc: "SparkContext", numPartitions: int | None = None) -> "RDD":
        """Every (key, state), as for `StateSpec.initialState`. They are read when first needed."""
        from dstreams.rdd.inputs import slices
        from dstreams.rdd.primitives import checked_count

        count = sc.defaultParallelism if numPartitions is None else checked_count(numPartitions)
        run = self._run
        # The job that is seeded may begin a later run in the same folder. And once it resumes
        # from its own checkpoint, this one need not exist any more.
        with contextlib.suppress(CheckpointError):
            run = number_of(last_commit(self._archive, run).run)
        return sc.read_partitions(lambda: slices(self._seeds(run), count, sc.runtime.driver.packer))

    def _seeds(self, run: int | None) -> list[tuple[Any, Any]]:
        entry, loader = self._entry(last_commit(self._archive, run)), Loader()
        if not entry.parts:
            raise CheckpointError(
                f"{entry.identity.label!r} has stored nothing in the latest commit of "
                f"{self._archive.location}. Name an earlier run with run=, or let the job run."
            )
        pairs = list(self._items(run, loader))
        if loader.missing:
            raise CheckpointError(
                f"The state holds {', '.join(loader.missing)}, which this program lacks. Define or "
                "import each under the same name."
            )
        return pairs

    def _items(self, run: int | None, loader: Loader) -> Iterator[tuple[Any, Any]]:
        for chunk in self._chunks(run, loader, with_times=False):
            yield from zip(chunk["key"], chunk["value"], strict=True)

    def chunks(self) -> Iterator[Chunk]:
        """Like `items`, as columns, and with any timers and times of last records."""
        return self._chunks(self._run, self._loader, with_times=True)

    def _chunks(self, run: int | None, loader: Loader, with_times: bool) -> Iterator[Chunk]:
        def everything(commit: Commit) -> tuple[Entry, list[Range]]:
            entry = self._entry(commit)
            return entry, ranges_of(parts_of(entry))

        with contextlib.closing(Copies(self._archive)) as copies:
            entry = copies.take(run, everything)
            view = VIEWS[entry.identity.kind](entry, loader)
            yield from view.of_notes()
            for part in parts_of(entry):
                for ranges in part.partitions:
                    if part.role == "pane":
                        yield view.of_pane(part, copies.entries(ranges))
                    elif has_catalog(ranges):
                        from dstreams.state.pages import PageTable

                        yield from view.of_pages(part, PageTable(copies.extents(ranges), NOWHERE))
                    else:
                        table = StoredTable(with_times or view.needs_times)
                        table.replay(ranges, copies.entries(ranges), loader)
                        yield view.of_table(part, table)

    def gather(self, values: list[Any], default: Any) -> Any:
        """What `get` gives for a key that has these values."""
        if not values:
            return default
        return values if self._repeats_keys() else values[0]

    def _repeats_keys(self) -> bool:
        return VIEWS[self._entry(last_commit(self._archive, self._run)).identity.kind].repeats_keys

    def _look_up(self, commit: Commit, key: Any) -> tuple[_Lookup | None, list[Range]]:
        entry = self._entry(commit)
        view = VIEWS[entry.identity.kind](entry, self._loader)
        # Keys that have no hash of their own may be in any partition of an older table.
        if not (entry.parts and view.is_indexed and portable_hash(key)):
            return None, []
        partitions = parts_of(entry)[0].partitions
        if any(map(has_catalog, partitions)):
            return None, []
        index = portable_hash(key) % len(partitions)
        self._tables = {
            (run, at): table
            for (run, at), table in self._tables.items()
            if run == commit.run and at < len(partitions)
        }
        place, version = (commit.run, index), partitions[index]
        table = self._tables.get(place)
        if table is None or (lacking := table.lacking(version)) is None:
            table, lacking = StoredTable(with_times=False), version
        return _Lookup(view, place, table, version, lacking), lacking

    def _entry(self, commit: Commit) -> Entry:
        states = states_in(commit)
        named = [entry for entry in states if self._name in (None, entry.identity.label)]
        if len(named) == 1:
            return named[0]
        where = f"{self._archive.location}/{commit.run}"
        labels = ", ".join(repr(entry.identity.label) for entry in states)
        if not states:
            raise CheckpointError(f"{where} holds no state. State counts if an output needs it.")
        problem = "holds several" if named else f"holds no state named {self._name!r}"
        raise CheckpointError(f"{where} {problem}. Name one of: {labels}.")
