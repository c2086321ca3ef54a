"""State as lineage: each batch's update is a stage, and a partition's value is a log version.

A task asks for a version. Its worker usually holds just that table, and otherwise replays the
log. So a failed or repeated task changes nothing, and an earlier batch stays readable.
"""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from dstreams.engine.blocks import Block, BlockWriter
from dstreams.engine.closures import Blob, Packer
from dstreams.engine.hashing import Partitioner
from dstreams.engine.lineage import Node, Recipe, Stage
from dstreams.engine.operators import ReadBlocks, Report
from dstreams.engine.recipes import Stored
from dstreams.engine.task import Operator, ResidentTables, Task, Written
from dstreams.pipeline.chunks import Pairs
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.rdd import primitives
from dstreams.sites import Site, calling_site
from dstreams.state.log import Changes, Place, Version
from dstreams.state.table import Table
from dstreams.state.values import check_all, freeze_all

# Workers import this module, and a new one starts sooner without the RDD API.
if TYPE_CHECKING:
    from dstreams.rdd.rdd import RDD


class Rule(Protocol):
    """How a stateful operator changes its table in one batch."""

    @property
    def timeout(self) -> int | None:
        """How long a key may be idle, in milliseconds, or None if it may for ever.

        It is 0 for a rule that stamps all its keys itself.
        """

    @property
    def layout(self) -> object:
        """What the stored values mean, if a restart must not change that."""

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        """Change the table, and return what the operator emits. The chunks are all read."""


class Updated(NamedTuple):
    version: Version
    emitted: list[Block]
    # The attempt that made it. Another may reach the same version, with other files under way.
    author: str = ""


class TableCache(NamedTuple):
    """Where one operator's tables are. They leave the workers when the driver drops the blob."""

    tables: Blob
    place: Place

    def take(self, task: Task, index: int, wanted: Updated) -> Table:
        """Remove it while it changes, so that a failure cannot leave it half changed here."""
        author, table = self.tables.shared.pop(index, (None, None))
        if author == wanted.author and table.log.version == wanted.version:
            return cast(Table, table)
        del table
        return Table(wanted.version, self.place, is_resident=task.settings.own_process)

    def put(self, index: int, author: str, table: Table) -> None:
        self.tables.shared[index] = author, table

    def look_at(self, index: int, version: Version) -> Table:
        _, table = self.tables.shared.get(index, (None, None))
        if table is not None and table.log.version == version:
            return cast(Table, table)
        return Table(version, self.place, is_resident=False)


class KeyedState:
    """The driver's side of one stateful operator."""

    def __init__(
        self, partitioner: Partitioner, place: Place, initial: "RDD | None", restored: Stage | None
    ) -> None:
        self._partitioner = partitioner
        self._cache = TableCache(Blob(pickle.dumps(ResidentTables())), place)
        self._initial = initial
        self._latest = restored
        self._is_restored = restored is not None

    def advance(
        self,
        rule: Rule,
        time: int,
        inputs: Sequence["RDD"],
        keep_emitted: bool,
        may_expire: bool = True,
    ) -> Stage:
        """The stage that applies one batch. Each input must be placed by this partitioner.

        Unless `may_expire`, the timeouts and timers that go by `time` wait for a later batch.
        """
        context, previous = inputs[0].ctx, self._latest
        seeds, seeding = self._initial, _seed_initial
        if previous and self._is_restored and not self._load(inputs[0], previous):
            entries = _AtHome(previous, partial(_Read, self._cache, Table.entries))
            seeds, seeding, previous = primitives.derive(inputs[0], entries), _seed_moved, None
        if seeds:
            inputs = [primitives.partitioned(seeds, self._partitioner), *inputs]
        options = _Options(self._cache, time, seeding if seeds else None, keep_emitted, may_expire)
        recipe = _Advance([primitives.frozen(rdd) for rdd in inputs], previous, rule, options)
        node = Node(recipe, calling_site())
        node.freeze(context.runtime.driver.packer)
        self._initial, self._is_restored = None, False
        self._latest = Stage(node, Report(), folder=self._cache.place.folder)
        return self._latest

    def contents(self, stage: Stage) -> Node:
        """Every (key, state) as the stage leaves them."""
        recipe = _AtHome(stage, partial(_Read, self._cache, Table.chunks))
        return Node(recipe, stage.site, self._partitioner)

    def emitted(self, stage: Stage) -> Node:
        return Node(_Emitted(stage), stage.site)

    def _load(self, like: "RDD", restored: Stage) -> bool:
        """Bring stored tables into their workers. Return False if keys must move instead."""
        if restored.count != self._partitioner.numPartitions:
            return False
        recipe = _AtHome(restored, partial(_Restore, self._cache, self._partitioner))
        return all(primitives.derive(like, recipe).collect())


def _seed_initial(seeds: Pairs, stamp: int | None) -> Changes:
    stamps = None if stamp is None else [stamp] * len(seeds)
    return Changes(seeds.keys, freeze_all(seeds.values), stamps)


def _seed_moved(seeds: Pairs, stamp: int | None) -> Changes:
    timers = [(key, entry[0]) for key, entry in seeds if len(entry) == 1]
    keys = [key for key, entry in seeds if len(entry) == 2]
    entries = [entry for entry in seeds.values if len(entry) == 2]
    stamps = None if stamp is None else [stamp if s is None else s for _, s in entries]
    check_all(values := [frozen for frozen, _ in entries])
    return Changes(keys, values, stamps, (), timers)


class _Options(NamedTuple):
    cache: TableCache
    time: int
    # If the first input is state to start from, what turns it into changes.
    seeding: Callable[[Pairs, int | None], Changes] | None
    keep_emitted: bool
    may_expire: bool


class _Advance(Recipe):
    def __init__(
        self, parents: Sequence[Node], previous: Stage | None, rule: Rule, options: _Options
    ) -> None:
        self.parents = parents
        self.stages = [previous] if previous else []
        self._rule: Any = rule
        self._options = options

    def freeze(self, packer: Packer, site: Site) -> None:
        self._rule = packer.pack_code(self._rule, site)
        self._site = site

    def home(self, index: int) -> int:
        return index

    def operator(self, index: int) -> Operator:
        version, _, author = self.stages[0].values[index] if self.stages else Updated((), [])
        return _Update(self._rule, self._site, Updated(version, [], author), self._options)


@dataclass
class _Update:
    rule: Blob
    site: Site
    previous: Updated
    options: _Options

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        options = self.options
        rule: Rule = self.rule.load()
        table = options.cache.take(task, index, self.previous)
        stamp = None if rule.timeout is None else options.time
        table.fit_stamps(task, stamp)
        table.may_expire = options.may_expire
        if options.seeding:
            for seeds in inputs.pop(0).columns(self.site):
                table.record(task, options.seeding(seeds, stamp))
        writer = BlockWriter(task)
        try:
            for chunk in rule.apply(task, table, options.time, *inputs):
                if options.keep_emitted:
                    writer.add_all(Flow([chunk]))
        except Exception as error:
            self.site.blame(error)
            raise
        table.end_batch(task)
        options.cache.put(index, task.name, table)
        emitted, files = writer.finish_one()
        updated = Updated(table.log.version, emitted, task.name)
        return Flow([[Written(updated, files + table.log.files)]])


class _Emitted(Stored):
    def operator(self, index: int) -> Operator:
        return ReadBlocks(self.stages[0].values[index].emitted)


class _AtHome(Stored):
    """Runs an operator on each table of a stage, in the worker that holds it."""

    def __init__(self, stage: Stage, operator: Callable[[Version], Operator]) -> None:
        super().__init__(stage)
        self._operator = operator

    def home(self, index: int) -> int:
        return index

    def operator(self, index: int) -> Operator:
        return self._operator(self.stages[0].values[index].version)


@dataclass
class _Read:
    cache: TableCache
    read: Callable[[Table], Chunks]
    version: Version

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        return Flow(self._chunks(index))

    def _chunks(self, index: int) -> Chunks:
        yield from self.read(self.cache.look_at(index, self.version))


@dataclass
class _Restore:
    """Loads a table, and yields whether all its keys still belong in it."""

    cache: TableCache
    partitioner: Partitioner
    version: Version

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        table = self.cache.take(task, index, Updated(self.version, []))
        self.cache.put(index, "", table)
        check_all(table.stored.values())
        keys = [*table.stored, *table.timers.of_key]
        # The hash of a key of the user's own class changes when the class is edited.
        are_plain = set(map(type, keys)) <= {str, int}
        return Flow([[are_plain or set(self.partitioner.place(keys)) == {index}]])
