"""State as lineage: each batch's update is a stage, and a partition's value is a log version.

A task asks for a version. Its worker usually holds just that table, and otherwise replays the
log. So a failed or repeated task changes nothing, and an earlier batch stays readable.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dstreams.engine.blocks import Block, BlockWriter
from dstreams.engine.closures import Blob, Packer
from dstreams.engine.hashing import Partitioner
from dstreams.engine.lineage import Node, Recipe, Stage
from dstreams.engine.operators import ReadBlocks, Report
from dstreams.engine.recipes import Stored
from dstreams.engine.task import Operator, Task, Written
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.pipeline.sites import Site, calling_site
from dstreams.rdd.dataset import RDD
from dstreams.state.log import Place, Version
from dstreams.state.table import Table
from dstreams.state.values import freeze_all


class Rule(Protocol):
    """How a stateful operator changes its table in one batch."""

    # How long a key may be idle, in milliseconds, or None if it may for ever.
    timeout: int | None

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

    def __init__(self, partitioner: Partitioner, place: Place, initial: RDD | None = None) -> None:
        self.partitioner = partitioner
        self._shelf = _Shelf(Blob(pickle.dumps({})), place)
        self._initial = initial
        self.latest: Stage | None = None

    def advance(self, rule: Rule, time: int, inputs: Sequence[RDD], keep_emitted: bool) -> Stage:
        """The stage that applies one batch. Each input must be placed by this partitioner."""
        seeds = [self._initial._partitioned(self.partitioner)] if self._initial else []
        parents = [rdd._frozen() for rdd in (*seeds, *inputs)]
        recipe = _Advance(parents, self.latest, self._shelf, rule, time, bool(seeds), keep_emitted)
        node = Node(recipe, calling_site())
        node.freeze(inputs[0].ctx._driver.packer)
        self._initial = None
        self.latest = Stage(node, Report(), folder=self._shelf.place.folder)
        return self.latest

    def contents(self, stage: Stage) -> Node:
        """Every (key, state) as the stage leaves them."""
        return Node(_Contents(stage, self._shelf), stage.site, self.partitioner)

    def emitted(self, stage: Stage) -> Node:
        return Node(_Emitted(stage), stage.site)


class _Advance(Recipe):
    def __init__(
        self,
        parents: Sequence[Node],
        previous: Stage | None,
        shelf: _Shelf,
        rule: Rule,
        time: int,
        is_seeded: bool,
        keep_emitted: bool,
    ) -> None:
        self.parents = parents
        self.stages = [previous] if previous else []
        self._rule: Any = rule
        self._options = shelf, time, is_seeded, keep_emitted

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
    is_seeded: bool
    keep_emitted: bool

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        rule: Rule = self.rule.load()
        tables: dict[int, Table] = self.shelf.tables.shared
        # Off the shelf while it changes, so that a failure cannot leave it half changed there.
        table = tables.pop(index, None)
        if table is None or table.log.version != self.version:
            del table
            table = Table(self.version, self.shelf.place, is_resident=task.settings.own_process)
        if self.is_seeded:
            stamp = None if rule.timeout is None else self.time
            for seeds in inputs.pop(0).columns(self.site):
                table.change(task, seeds.keys, freeze_all(seeds.values), stamp=stamp)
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
    def __init__(self, stage: Stage, shelf: _Shelf) -> None:
        super().__init__(stage)
        self._shelf = shelf

    def home(self, index: int) -> int:
        return index

    def operator(self, index: int) -> Operator:
        return _Read(self.stages[0].values[index].version, self._shelf)


@dataclass
class _Read:
    version: Version
    shelf: _Shelf

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        return Flow(self._chunks(index))

    def _chunks(self, index: int) -> Chunks:
        table = self.shelf.tables.shared.get(index)
        if table is None or table.log.version != self.version:
            table = Table(self.version, self.shelf.place, is_resident=False)
        yield from table.chunks()
