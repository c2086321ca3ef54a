"""The template that delivers a stream to a sink."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from dstreams.checkpoint.matching import DISCARD_SETTING
from dstreams.checkpoint.parts import Part, Saved
from dstreams.checkpoint.run import Run
from dstreams.engine.lineage import Node, Stage
from dstreams.engine.recipes import Stored
from dstreams.rdd.context import SparkContext
from dstreams.rdd.dataset import RDD
from dstreams.sinks.contract import Delivery, Sink
from dstreams.streaming.graph import Batch, Graph, Template

DEAD_LETTER_SETTING = "dstreams.checkpoint.deadLetter"


class SinkOutput(Template):
    is_output = True

    def __init__(
        self, graph: Graph, parents: list[Template], sink: Sink, name: str | None = None
    ) -> None:
        if not isinstance(sink, Sink):
            raise TypeError(f"Expected a sink, such as sinks.Files(folder), not {sink!r}.")
        super().__init__(graph, parents, parents[0].slide if parents else graph.interval)
        self.kind = f"sink.{type(sink).__name__}"
        self.name = name
        self.description = f"{type(sink).__name__} {sink.description}".strip()
        self.traits = (sink.description,)
        self.folder = sink.folder
        self._sink = sink
        self._staged: tuple[Part, Stage] | None = None

    def make(self, batch: Batch, *inputs: Any) -> None:
        if inputs[0] is not None:
            self.stage(batch, inputs[0])

    def stage(self, batch: Batch, rdd: RDD) -> None:
        delivery = Delivery(batch.run.id, self.identity.key, batch.time)
        staging = rdd.mapPartitionsWithIndex(partial(_stage_partition, self._sink, delivery))
        store = batch.store
        # Sealed at once: what is published must be what was committed, even if some is lost.
        stage = Stage(staging._frozen(), store, None, store.folder, seal_when_complete=True)
        batch.context._complete([stage])
        self._staged = Part.of_stage("output", batch.time, stage, list), stage

    def publish(self, context: SparkContext, run: Run) -> None:
        if self._staged:
            part, stage = self._staged
            delivery = Delivery(run.id, self.identity.key, part.time)
            try:
                self._sink.publish(delivery, RDD(context, Node(Stored(stage), self.site)))
            except Exception as error:
                if run.durable:
                    label = self.identity.label
                    error.add_note(
                        f"The output for {self.site} is committed, and a restart that resumes "
                        "tries it again. If the sink can never take it, restart once with --conf "
                        f"{DEAD_LETTER_SETTING}={label} or {DISCARD_SETTING}={label}."
                    )
                raise
            self._staged = None

    def take_staged(self, context: SparkContext) -> RDD | None:
        """The output that waits to be published, which this sink then gives up."""
        staged, self._staged = self._staged, None
        if staged is None:
            return None
        return RDD(context, Node(Stored(staged[1]), self.site)).flatMap(self._sink.unstage)

    def save(self) -> Saved:
        return Saved([self._staged[0]] if self._staged else [])

    def restore(self, saved: Saved, context: SparkContext) -> None:
        for part in saved.parts:
            self._staged = part, part.as_stage(self.site)


def _stage_partition(
    sink: Sink, delivery: Delivery, index: int, records: Iterator[Any]
) -> Iterable[Any]:
    return sink.stage(delivery._replace(partition=index), records)
