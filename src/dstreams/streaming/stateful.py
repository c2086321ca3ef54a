"""Templates that keep keyed state."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from dstreams.checkpoint.run import Part
from dstreams.engine.hashing import Partitioner
from dstreams.engine.lineage import Stage
from dstreams.rdd.dataset import RDD
from dstreams.state.log import Place
from dstreams.state.store import KeyedState, Rule
from dstreams.streaming.graph import Batch, Template


class Advanced(NamedTuple):
    """One batch's update of some state."""

    batch: Batch
    state: KeyedState
    stage: Stage

    def contents(self) -> RDD:
        return RDD(self.batch.context, self.state.contents(self.stage))

    def emitted(self) -> RDD:
        return RDD(self.batch.context, self.state.emitted(self.stage))


class Stateful(Template):
    """Makes an `Advanced`. `prepare` turns the parent's batch into a rule and its inputs."""

    def __init__(
        self,
        parent: Template,
        kind: str,
        name: str | None,
        partitioner: Partitioner,
        prepare: Callable[[Any], tuple[Rule, Sequence[RDD]]],
        initial: RDD | None = None,
    ) -> None:
        super().__init__(parent.graph, [parent], parent.slide)
        self.kind = kind
        self.name = name
        # The template that reads what the rule emits, if there is one.
        self.reader: Template | None = None
        self._partitioner = partitioner
        self._prepare = prepare
        self._initial = initial
        self._state: KeyedState | None = None
        self._parts: list[Part] = []

    def make(self, batch: Batch, *inputs: Any) -> Advanced | None:
        if inputs[0] is None:
            return None
        if self._state is None:
            place = Place(batch.run.folder, batch.run.durable)
            self._state, self._initial = KeyedState(self._partitioner, place, self._initial), None
        rule, rdds = self._prepare(inputs[0])
        is_read = self.reader is not None and self.reader.is_in_use
        stage = self._state.advance(rule, batch.time, rdds, keep_emitted=is_read)
        batch.due.append(stage)
        self._parts = [Part(batch.time, stage, attrgetter("version"))]
        return Advanced(batch, self._state, stage)

    def parts(self) -> list[Part]:
        return self._parts
