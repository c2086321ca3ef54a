"""Streams of Polars frames."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import polars as pl

from dstreams.api.callbacks import print_batch, with_optional_time
from dstreams.api.untimed import Untimed
from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner
from dstreams.frames.schema import as_schema
from dstreams.operators.aggregates.aggregate import Aggregate, check_aggregates
from dstreams.operators.aggregates.running import RunningAggregate
from dstreams.operators.event_time.watermarks.node import MAX_AHEAD, MAX_JUMP, policy
from dstreams.operators.frames import FrameFunction, Frames
from dstreams.operators.stateful import Stateful, Tables
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.rdd import RDD
from dstreams.state.store import Rule
from dstreams.streaming.graph import Batch, Derived, Output, StreamNode
from dstreams.streaming.saving import SinkOutput
from dstreams.streaming.sink import Sink

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.api.dstream import DStream
    from dstreams.api.timed_frame_stream import TimedFrameStream


class FrameStream(Untimed):
    """A stream of rows with a schema, which Polars handles a chunk at a time."""

    _why_driver_only = "A task cannot use a stream. Join with a Polars frame instead."

    def __init__(self, ssc: "StreamingContext", node: StreamNode) -> None:
        self._ssc = ssc
        self.node = node

    def context(self) -> "StreamingContext":
        return self._ssc

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a frame stream exists only on the driver")

    def mapFrames(self, func: FrameFunction) -> "FrameStream":
        """Transform each batch with a function from LazyFrame to LazyFrame.

        One that treats each row alone runs on all workers. Any other gets the whole batch in one.
        It is also called on the driver with no rows, to find out which kind it is.
        """
        function = checked_function(func)
        return FrameStream(self._ssc, Derived([self.node], lambda _, f: f.then(function)))

    def runningAggregate(
        self,
        by: str | Sequence[str] = (),
        *,
        name: str | Aggregate | None = None,
        **aggregates: Aggregate,
    ) -> "FrameStream":
        """Totals by key since the job began, for the keys that have rows in the batch.

        Each keyword names a column of the result, and gives an aggregate from `dstreams.agg`.
        """
        if isinstance(name, Aggregate):
            aggregates, name = {"name": name, **aggregates}, None
        keys = column_names(by)
        check_aggregates(keys, aggregates)
        partitioner = Partitioner(self._workers if keys else 1)

        @lru_cache(maxsize=1)
        def plan(columns: tuple[Any, ...]) -> RunningAggregate:
            return RunningAggregate(pl.Schema(columns), keys, aggregates)

        def prepare(frames: Frames) -> tuple[Rule, list[RDD]]:
            rule = plan(tuple(frames.schema.items()))
            return rule, [frames.scattered(rule.scatter, partitioner)]

        traits = [*keys, *sorted(f"{one} {one.column}" for one in aggregates.values())]
        tables = Tables(partitioner)
        state = Stateful([self.node], "runningAggregate", name, tables, prepare, traits)
        node = self._of_state(state, lambda f: plan(tuple(f.schema.items())).output_schema)
        return FrameStream(self._ssc, node)

    def withWatermark(
        self,
        eventTime: str,
        delay: Duration,
        *,
        unit: str = "s",
        idle: Duration | None = None,
        maxJump: Duration = MAX_JUMP,
        maxAhead: Duration | None = MAX_AHEAD,
        name: str | None = None,
    ) -> "TimedFrameStream":
        """Like `DStream.withWatermark`, with the event time in a column."""
        from dstreams.api.timed_frame_stream import with_watermark

        return with_watermark(self, eventTime, unit, policy(delay, idle, maxJump, maxAhead), name)

    def rows(self) -> "DStream":
        """The rows, as a DStream of dicts."""
        return self._ssc._stream(Derived([self.node], lambda _, frames: frames.rows()))

    def foreachFrame(self, func: Callable[..., object]) -> None:
        """Call `func(frame)` or `func(time, frame)` on the driver, with each whole batch."""
        call = with_optional_time(func, 1)
        Output([self.node], lambda batch, frames: call(batch, frames.collect()))

    def saveTo(self, sink: Sink, *, name: str | None = None) -> None:
        """Deliver each batch to a sink, such as `sinks.Files`, exactly once."""
        has_frames = getattr(sink, "takes_frames", False)
        convert = Frames.rdd if has_frames else Frames.rows
        records = Derived([self.node], lambda _, frames: convert(frames))
        SinkOutput(self.node.graph, [records], sink, name, has_frames)

    def pprint(self, num: int = 10) -> None:
        """Print the first rows of each batch."""

        def show(batch: Batch, frames: Frames) -> None:
            head = frames.head(num + 1)
            with pl.Config(tbl_rows=num, tbl_hide_dataframe_shape=True):
                table = [str(head.head(num))] if head.height else []
            print_batch(batch, [*table, *["..."][: head.height > num]])

        Output([self.node], show)

    @property
    def _workers(self) -> int:
        return self._ssc.sparkContext.defaultParallelism

    def _of_state(self, state: Stateful, schema_of: Callable[..., pl.Schema]) -> StreamNode:
        """The frames that a rule emits. `schema_of` is given the `Frames` of each parent."""
        parents = [state.emitted(), *state.parents]
        return Derived(parents, lambda _, emitted, *inputs: Frames(emitted, schema_of(*inputs)))


def frames_of_rows(stream: "DStream", schema: Any) -> FrameStream:
    columns = as_schema(schema)
    node = Derived([stream.node], lambda _, rows: Frames.of_rows(rows, columns))
    return FrameStream(stream.context(), node)


def frames_of_input(ssc: "StreamingContext", frames: StreamNode, schema: pl.Schema) -> FrameStream:
    return FrameStream(ssc, Derived([frames], lambda _, rdd: Frames(rdd, schema)))


def column_names(names: str | Sequence[str]) -> list[str]:
    columns: list[Any] = [names] if isinstance(names, str) or callable(names) else list(names)
    if not all(isinstance(column, str) for column in columns):
        raise TypeError("A key takes names of columns. Compute one with mapFrames first.")
    return columns
