"""The template that delivers a stream to a sink."""

import secrets
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import msgspec

from dstreams.checkpoint.matching import DISCARD_SETTING
from dstreams.checkpoint.parts import Part, Saved
from dstreams.checkpoint.run import Run
from dstreams.engine.lineage import Node, Stage
from dstreams.engine.recipes import Stored
from dstreams.errors import HistoryError
from dstreams.rdd.context import SparkContext
from dstreams.rdd.dataset import RDD
from dstreams.sinks.contract import Delivery, Sink
from dstreams.sinks.folders import FolderSink
from dstreams.streaming.graph import Batch, Graph, Template

DEAD_LETTER_SETTING = "dstreams.checkpoint.deadLetter"
FORK_SETTING = "dstreams.checkpoint.fork"


class _Chain(msgspec.Struct):
    """What the checkpoint keeps of a sink's deliveries, beside the staged output."""

    # The sink's description. A sink that now writes elsewhere starts a new chain there.
    store: str
    # What the store knows this sink by.
    name: str
    # The tokens of the last two batches that had records: "" for no batch, None if unknown.
    previous: str | None = ""
    latest: str | None = ""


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
        # A folder sink's staged files know their own destination.
        self.is_tied_to_traits = not isinstance(sink, FolderSink)
        self.folder = sink.folder
        # Whether it comes from `saveAsTextFiles`, and not from a name that PySpark lacks.
        self.is_sparks = self.site.operator == "saveAsTextFiles"
        self._sink = sink
        self._staged: tuple[Part, Stage] | None = None
        self._is_resumed = False

    @cached_property
    def _chain(self) -> _Chain:
        return _Chain(self._sink.description, self.identity.key)

    def make(self, batch: Batch, *inputs: Any) -> None:
        if inputs[0] is not None:
            self.stage(batch, inputs[0])

    def stage(self, batch: Batch, rdd: RDD) -> None:
        chain = self._chain
        delivery = Delivery(batch.run.id, chain.name, batch.time)
        delivery = delivery.chained(_new_token(), chain.latest, is_durable=batch.run.durable)
        staging = rdd.mapPartitionsWithIndex(partial(_stage_partition, self._sink, delivery))
        store = batch.store
        # Sealed at once: what is published must be what was committed, even if some is lost.
        stage = Stage(staging._frozen(), store, None, store.folder, seal_when_complete=True)
        batch.context._complete([stage])
        part = Part.of_stage("output", batch.time, stage, list)
        self._staged, self._is_resumed = (part, stage), False
        if any(stage.values.values()):
            chain.previous, chain.latest = chain.latest, delivery.token

    def publish(self, context: SparkContext, run: Run) -> None:
        if self._staged is None:
            return
        (part, stage), chain = self._staged, self._chain
        delivery = Delivery(run.id, chain.name, part.time)
        partitions = tuple(index for index in stage.indexes if stage.values[index])
        token, previous = (chain.latest or "", chain.previous) if partitions else ("", None)
        delivery = delivery.chained(token, previous, self._is_resumed, run.durable, partitions)
        try:
            self._sink.publish(delivery, RDD(context, Node(Stored(stage), self.site)))
        except Exception as error:
            if run.durable:
                error.add_note(self._way_on(error, delivery))
            raise
        self._staged = None

    def fork(self, tokens: Collection[str]) -> bool:
        """If the staged batch is one of these, begin a new history with it, and return True."""
        if not (self._has_records and self._chain.latest in tokens):
            return False
        name = f"{self.identity.key}-{secrets.token_hex(4)}"
        self._chain = _Chain(self._sink.description, name, latest=_new_token())
        self._is_resumed = False
        return True

    def take_staged(self, context: SparkContext) -> RDD | None:
        """The output that waits to be published, which this sink then gives up."""
        staged, self._staged = self._staged, None
        if staged is None:
            return None
        # The store may or may not have marked that batch.
        self._chain.latest = None
        return RDD(context, Node(Stored(staged[1]), self.site)).flatMap(self._sink.unstage)

    def save(self) -> Saved:
        return Saved([self._staged[0]] if self._staged else [], msgspec.to_builtins(self._chain))

    def restore(self, saved: Saved, context: SparkContext) -> None:
        for part in saved.parts:
            self._staged, self._is_resumed = (part, part.as_stage(self.site)), True
        store = self._sink.description
        chain = msgspec.convert(saved.notes, _Chain | None)
        if chain is None or chain.store != store:
            # Format 1 has no chain, and another store's says nothing of this one.
            name, token = (chain.name, chain.latest) if chain else (self.identity.key, _new_token())
            chain = _Chain(store, name, None, token if self._has_records else None)
        self._chain = chain

    @property
    def _has_records(self) -> bool:
        return self._staged is not None and any(self._staged[1].values.values())

    def _way_on(self, error: Exception, delivery: Delivery) -> str:
        label = self.identity.label
        if isinstance(error, HistoryError):
            return (
                f"Put back the checkpoint and the store that belong together. Or restart once "
                f"with --conf {FORK_SETTING}={delivery.token}, which delivers this batch and all "
                f"later ones to {self.site}, whatever it has already. To leave this batch out, "
                f"use {DISCARD_SETTING}={label}."
            )
        return (
            f"The output for {self.site} is committed, and a restart that resumes tries it "
            "again. If the sink can never take it, restart once with --conf "
            f"{DEAD_LETTER_SETTING}={label} or {DISCARD_SETTING}={label}."
        )


def _new_token() -> str:
    return secrets.token_hex(8)


def _stage_partition(
    sink: Sink, delivery: Delivery, index: int, records: Iterator[Any]
) -> Iterable[Any]:
    return sink.stage(delivery.of_partition(index), records)
