"""The state of one operator, as of the last commit in a checkpoint."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from dstreams.checkpoint.locations import open_store
from dstreams.checkpoint.manifest import Entry, PartEntry, Range
from dstreams.engine.hashing import portable_hash
from dstreams.errors import CheckpointError
from dstreams.inspection.reading import Commit, Copies, last_commit, number_of, parts_of, ranges_of
from dstreams.inspection.standins import Loader
from dstreams.inspection.tables import StoredTable
from dstreams.inspection.views import VIEWS, Chunk, View
from dstreams.state.table import Table, table_of
from dstreams.state.versions import NOWHERE, OBJECT_HASH, Version, has_catalog, read_catalog

if TYPE_CHECKING:
    from dstreams.rdd.context import SparkContext
    from dstreams.rdd.rdd import RDD


def states_in(commit: Commit) -> list[Entry]:
    return [entry for entry in commit.manifest.entries if entry.identity.kind in VIEWS]


def _of_catalog(view: View, part: PartEntry, version: Version, loader: Loader) -> Iterator[Chunk]:
    from dstreams.state.disk import DiskTable
    from dstreams.state.pages import PageTable

    if read_catalog(version[0]).hash != OBJECT_HASH:
        return view.of_pages(part, PageTable(version, NOWHERE))
    parts = map(table_of, DiskTable(version, NOWHERE, loader.loads).scan())
    return (view.of_table(part, table) for table in parts)


class _Lookup(NamedTuple):
    view: View
    # Once the ranges have been copied, it gives a table that has the key if the state has.
    read: Callable[[], Table]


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

        A partition that the job keeps in memory stays in memory here too, so a later call reads
        only what has changed. Of one on disk, a call reads the few pages that may hold the key.
        """
        with self._lock, contextlib.closing(Copies(self._archive)) as copies:
            if found := copies.take(self._run, lambda commit: self._look_up(commit, key, copies)):
                stored = found.read().stored
                return found.view.value(stored[key]) if key in stored else default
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
                        yield from _of_catalog(view, part, copies.extents(ranges), loader)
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

    def _look_up(
        self, commit: Commit, key: Any, copies: Copies
    ) -> tuple[_Lookup | None, list[Range]]:
        entry = self._entry(commit)
        view = VIEWS[entry.identity.kind](entry, self._loader)
        # Keys that have no hash of their own may be in any partition of an older table.
        if not (entry.parts and view.is_indexed and portable_hash(key)):
            return None, []
        partitions = parts_of(entry)[0].partitions
        # Columns are placed by another hash, so the key's own partition may be empty.
        catalogs = [version[0] for version in partitions if has_catalog(version)]
        copies.copy(catalogs)
        if any(read_catalog(extent).hash != OBJECT_HASH for extent in copies.extents(catalogs)):
            return None, []
        index = portable_hash(key) % len(partitions)
        self._tables = {
            (run, at): table
            for (run, at), table in self._tables.items()
            if run == commit.run and at < len(partitions)
        }
        place, version = (commit.run, index), partitions[index]
        if has_catalog(version):
            from dstreams.state.disk import DiskTable

            self._tables.pop(place, None)
            extents = copies.extents(version)
            disk = DiskTable(extents, NOWHERE, self._loader.loads)
            wanted = [version[extents.index(page.extent)] for page in disk.pages_of(key)]
            return _Lookup(view, lambda: table_of(disk.look_up(key))), wanted
        table = self._tables.get(place)
        if table is None or (lacking := table.lacking(version)) is None:
            table, lacking = StoredTable(with_times=False), version

        def read() -> Table:
            # It is kept only if the replay succeeds.
            self._tables.pop(place, None)
            table.replay(version, copies.entries(lacking), self._loader)
            self._tables[place] = table
            return table

        return _Lookup(view, read), lacking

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
