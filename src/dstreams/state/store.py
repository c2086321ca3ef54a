"""State as lineage: each batch's update is a stage, and a partition's value is a log version.

A task asks for a version. Its worker usually holds just that table, and otherwise replays the
log. So a failed or repeated task changes nothing, and an earlier batch stays readable.
"""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dstreams.engine.blocks import Block, BlockWriter
from dstreams.engine.closures import Blob, Packer
from dstreams.engine.hashing import Partitioner
from dstreams.engine.lineage import Node, Recipe, Stage
from dstreams.engine.operators import ReadBlocks, Report
from dstreams.engine.recipes import Stored
from dstreams.engine.task import Operator, Task, Written
from dstreams.pipeline.flow import Columns, Flow
from dstreams.pipeline.loops import Chunks
from dstreams.pipeline.sites import Site, calling_site
from dstreams.rdd.dataset import RDD
from dstreams.state.log import Changes, Place, Version
from dstreams.state.table import Table
from dstreams.state.values import freeze_all


class Rule(Protocol):
    """How a stateful operator changes its table in one batch."""

    @property
    def timeout(self) -> int | None:
        """How long a key may be idle, in milliseconds, or None if it may for ever."""

    @property
    def layout(self) -> str | None:
        """What the stored values mean, if a restart must not change that."""

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        """Change the table, and return what the operator emits. The chunks are all read."""


class Updated(NamedTuple):
    version: Version
    emitted: list[Block]


class _Shelf(NamedTuple):
    """Where one operator's tables are. They leave the workers when the driver drops the blob."""

    tables: Blob
    place: Place


class KeyedState:
    """The driver's side of one stateful operator."""

    def __init__(
        self, partitioner: Partitioner, place: Place, initial: RDD | None, restored: Stage | None
    ) -> None:
        self._partitioner = partitioner
        self._shelf = _Shelf(Blob(pickle.dumps({})), place)
        self._initial = initial
        self._latest = restored

    def advance(self, rule: Rule, time: int, inputs: Sequence[RDD], keep_emitted: bool) -> Stage:
        """The stage that applies one batch. Each input must be placed by this partitioner."""
        context, previous = inputs[0].ctx, self._latest
        seeds, seeding = self._initial, _seed_initial
        if previous and previous.count != self._partitioner.numPartitions:
            entries = Node(_Contents(previous, self._shelf, Table.entries), previous.site)
            seeds, seeding, previous = RDD(context, entries), _seed_moved, None
        if seeds:
            inputs = [seeds._partitioned(self._partitioner), *inputs]
        options = self._shelf, time, seeds and seeding, keep_emitted
        recipe = _Advance([rdd._frozen() for rdd in inputs], previous, rule, options)
        node = Node(recipe, calling_site())
        node.freeze(context._driver.packer)
        self._initial = None
        self._latest = Stage(node, Report(), folder=self._shelf.place.folder)
        return self._latest

    def contents(self, stage: Stage) -> Node:
        """Every (key, state) as the stage leaves them."""
        return Node(_Contents(stage, self._shelf, Table.chunks), stage.site, self._partitioner)

    def emitted(self, stage: Stage) -> Node:
        return Node(_Emitted(stage), stage.site)


def _seed_initial(seeds: Columns, stamp: int | None) -> Changes:
    stamps = None if stamp is None else [stamp] * len(seeds)
    return Changes(seeds.keys, freeze_all(seeds.values), stamps)


def _seed_moved(seeds: Columns, stamp: int | None) -> Changes:
    stamps = None if stamp is None else [stamp if s is None else s for _, s in seeds.values]
    return Changes(seeds.keys, [frozen for frozen, _ in seeds.values], stamps)


class _Advance(Recipe):
    def __init__(
        self, parents: Sequence[Node], previous: Stage | None, rule: Rule, options: tuple[Any, ...]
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
        version = self.stages[0].values[index].version if self.stages else ()
        return _Update(self._rule, self._site, version, *self._options)


@dataclass
class _Update:
    rule: Blob
    site: Site
    version: Version
    shelf: _Shelf
    time: int
    # If the first input is state to start from, what turns it into changes.
    seeding: Callable[[Columns, int | None], Changes] | None
    keep_emitted: bool

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        rule: Rule = self.rule.load()
        tables: dict[int, Table] = self.shelf.tables.shared
        # Off the shelf while it changes, so that a failure cannot leave it half changed there.
        table = tables.pop(index, None)
        if table is None or table.log.version != self.version:
            del table
            table = Table(self.version, self.shelf.place, is_resident=task.settings.own_process)
        stamp = None if rule.timeout is None else self.time
        table.fit_stamps(task, stamp)
        if self.seeding:
            for seeds in inputs.pop(0).columns(self.site):
                table.record(task, self.seeding(seeds, stamp))
        writer = BlockWriter(task)
        try:
            for chunk in rule.apply(task, table, self.time, *inputs):
                if self.keep_emitted:
                    writer.add_all(Flow([chunk]))
        except Exception as error:
            self.site.blame(error)
            raise
        table.end_batch(task)
        tables[index] = table
        emitted, files = writer.finish_one()
        return Flow([[Written(Updated(table.log.version, emitted), files + table.log.files)]])


class _Emitted(Stored):
    def operator(self, index: int) -> Operator:
        return ReadBlocks(self.stages[0].values[index].emitted)


class _Contents(Stored):
    def __init__(self, stage: Stage, shelf: _Shelf, read: Callable[[Table], Chunks]) -> None:
        super().__init__(stage)
        self._read = read
        self._shelf = shelf

    def home(self, index: int) -> int:
        return index

    def operator(self, index: int) -> Operator:
        return _Read(self.stages[0].values[index].version, self._shelf, self._read)


@dataclass
class _Read:
    version: Version
    shelf: _Shelf
    read: Callable[[Table], Chunks]

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        return Flow(self._chunks(index))

    def _chunks(self, index: int) -> Chunks:
        table = self.shelf.tables.shared.get(index)
        if table is None or table.log.version != self.version:
            table = Table(self.version, self.shelf.place, is_resident=False)
        yield from self.read(table)
