"""The node that delivers a stream to a sink."""

import contextlib
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import msgspec

from dstreams.checkpoint.digests import digest
from dstreams.checkpoint.parts import Part, Saved
from dstreams.checkpoint.run import Run
from dstreams.engine.lineage import Node, Stage
from dstreams.engine.outages import retry_outages
from dstreams.engine.recipes import Stored
from dstreams.errors import HistoryError
from dstreams.rdd import primitives
from dstreams.rdd.context import SparkContext
from dstreams.rdd.rdd import RDD
from dstreams.settings import Settings
from dstreams.streaming.graph import Batch, Graph, StreamNode
from dstreams.streaming.sink import Delivery, Sink


class _Chain(msgspec.Struct):
    """What the checkpoint keeps of a sink's deliveries, beside the staged output."""

    # The sink's description.
    store: str
    # What the store knows this sink by.
    name: str
    # The tokens of the last two batches that had records: "" for no batch, None if unknown.
    previous: str | None = ""
    latest: str | None = ""


class SinkOutput(StreamNode):
    is_output = True

    def __init__(
        self,
        graph: Graph,
        parents: list[StreamNode],
        sink: Sink,
        name: str | None = None,
        has_frames: bool = False,
    ) -> None:
        if not isinstance(sink, Sink):
            raise TypeError(f"Expected a sink, such as sinks.Files(folder), not {sink!r}.")
        super().__init__(graph, parents, parents[0].slide if parents else graph.interval)
        self.kind = f"sink.{sink.stored_kind}"
        self.name = name
        self.description = f"{sink.stored_kind} {sink.description}".strip()
        self.traits = (sink.description,)
        self.is_tied_to_traits = not sink.staged_knows_destination
        self.folder = sink.folder
        # Whether it comes from `saveAsTextFiles`, and not from a name that PySpark lacks.
        self.is_sparks = self.site.operator == "saveAsTextFiles"
        self.sink = sink
        self._has_frames = has_frames
        self._staged: tuple[Part, Stage] | None = None
        self._is_resumed = False

    @cached_property
    def _chain(self) -> _Chain:
        return _Chain(self.sink.description, self.identity.key)

    def make(self, batch: Batch, *inputs: Any) -> None:
        if inputs[0] is not None:
            self.stage(batch, inputs[0])

    def stage(self, batch: Batch, rdd: RDD) -> None:
        chain = self._chain
        delivery = Delivery(batch.run.id, chain.name, batch.time)
        delivery = delivery.chained(_new_token(), chain.latest, is_durable=batch.run.durable)
        stage_one = self.sink.stage_frames if self._has_frames else self.sink.stage
        staging = rdd.mapPartitionsWithIndex(partial(_stage_partition, stage_one, delivery))
        store = batch.store
        # Sealed at once: what is published must be what was committed, even if some is lost.
        stage = Stage(
            primitives.frozen(staging), store, None, store.folder, seal_when_complete=True
        )
        batch.context.runtime.complete([stage])
        part = Part.of_stage("output", batch.time, stage, list)
        self._staged, self._is_resumed = (part, stage), False
        if any(stage.values.values()):
            chain.previous, chain.latest = chain.latest, delivery.token

    def check_history(self, run: Run, time: int) -> bool:
        """Raise HistoryError if the store has seen another. Return whether the store is new."""
        chain, store = self._chain, self.sink.description
        try:
            self._check_mark(run, time)
        except HistoryError:
            # Another description may be the same store, moved, or one that has no mark yet.
            if chain.store == store:
                raise
            latest = chain.latest if self._has_records else ""
            self._chain, self._is_resumed = _Chain(store, chain.name, "", latest), False
            with contextlib.suppress(HistoryError):
                self._check_mark(run, time)
                return True
            raise
        chain.store = store
        return False

    def _check_mark(self, run: Run, time: int) -> None:
        if self._has_records:
            delivery = self._staged_delivery(run)
        else:
            delivery = Delivery(run.id, self._chain.name, time)
            delivery = delivery.chained(_new_token(), self._chain.latest)
        if delivery.previous is not None:
            with self._naming_the_way_on(run):
                retry_outages(partial(self.sink.check_history, delivery))

    def publish(self, context: SparkContext, run: Run) -> None:
        if self._staged:
            staged = RDD(context, Node(Stored(self._staged[1]), self.site))
            with self._naming_the_way_on(run):
                self.sink.publish(self._staged_delivery(run), staged)
            self._staged = None

    def fork(self, points: Collection[str]) -> bool:
        """If its history is at one of these points, begin a new one, and return True."""
        if self._point not in points:
            return False
        name = f"{self.identity.key}-{secrets.token_hex(4)}"
        latest = _new_token() if self._has_records else ""
        self._chain, self._is_resumed = _Chain(self.sink.description, name, latest=latest), False
        return True

    def take_staged(self, context: SparkContext) -> RDD | None:
        """The output that waits to be published, which this sink then gives up."""
        staged, self._staged = self._staged, None
        if staged is None:
            return None
        # The store may or may not have marked that batch.
        self._chain.latest = None
        return RDD(context, Node(Stored(staged[1]), self.site)).flatMap(self.sink.unstage)

    def save(self) -> Saved:
        return Saved([self._staged[0]] if self._staged else [], msgspec.to_builtins(self._chain))

    def restore(self, saved: Saved, context: SparkContext) -> None:
        for part in saved.parts:
            self._staged, self._is_resumed = (part, part.as_stage(self.site)), True
        if saved.notes is None:  # Format 1 has no chain.
            latest = _new_token() if self._has_records else None
            self._chain = _Chain(self.sink.description, self.identity.key, None, latest)
        else:
            self._chain = msgspec.convert(saved.notes, _Chain)

    @property
    def _has_records(self) -> bool:
        return self._staged is not None and any(self._staged[1].values.values())

    @property
    def _point(self) -> str:
        """Names where its history stands, so that a setting which holds it acts only once."""
        return digest(self._chain.name, self._chain.latest)

    def _staged_delivery(self, run: Run) -> Delivery:
        assert self._staged
        (part, stage), chain = self._staged, self._chain
        partitions = tuple(index for index in stage.indexes if stage.values[index])
        token, previous = (chain.latest or "", chain.previous) if partitions else ("", None)
        delivery = Delivery(run.id, chain.name, part.time)
        return delivery.chained(token, previous, self._is_resumed, run.durable, partitions)

    @contextlib.contextmanager
    def _naming_the_way_on(self, run: Run) -> Iterator[None]:
        label = self.identity.label
        try:
            yield
        except HistoryError as error:
            error.add_note(
                "Put back the checkpoint and the store that belong together. Or restart once with "
                f"--conf {Settings.fork.name}={self._point}, which delivers all that follows "
                f"this checkpoint to {self.site}, whatever it has already."
            )
            raise
        except Exception as error:
            if run.durable and self._has_records:
                error.add_note(
                    f"The output for {self.site} is committed, and a restart that resumes "
                    "tries it again. If the sink can never take it, restart once with --conf "
                    f"{Settings.dead_letter.name}={label} or {Settings.discard.name}={label}."
                )
            raise


def _new_token() -> str:
    return secrets.token_hex(8)


def _stage_partition(
    stage: Callable[..., Iterable[Any]], delivery: Delivery, index: int, records: Iterator[Any]
) -> Iterable[Any]:
    return stage(delivery.of_partition(index), records)
