"""A frame stream with event time."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import polars as pl

from dstreams.api.frame_stream import FrameStream, column_names
from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner
from dstreams.frames.values import check_keys
from dstreams.operators.aggregates.aggregate import Aggregate
from dstreams.operators.event_time.duplicates import DropDuplicates
from dstreams.operators.event_time.frame_lateness import FrameLateness
from dstreams.operators.event_time.frame_records import FrameRecords, without
from dstreams.operators.event_time.frame_times import TimeColumn
from dstreams.operators.event_time.input_order import in_left_order, stored, without_dropped
from dstreams.operators.event_time.joins import JoinWithin
from dstreams.operators.event_time.lateness import Closing, Lateness
from dstreams.operators.event_time.timing import (
    EventTimeMethods,
    JoinBound,
    StreamWatermark,
    by_first_item,
)
from dstreams.operators.event_time.watermarks.frame_splitting import FrameSplitter
from dstreams.operators.event_time.watermarks.node import Watermark
from dstreams.operators.event_time.watermarks.progress import Policy
from dstreams.operators.event_time.watermarks.splitting import LateSplitter
from dstreams.operators.event_time.windows.frame_totals import FrameTotals
from dstreams.operators.event_time.windows.shapes import Shape
from dstreams.operators.event_time.windows.spec import WindowSpec
from dstreams.operators.frames import FrameFunction, Frames
from dstreams.operators.layouts import Layout, StoredJoin
from dstreams.operators.stateful import Tables
from dstreams.rdd.rdd import RDD
from dstreams.sites import calling_site
from dstreams.state.store import Rule
from dstreams.streaming.graph import Derived, StreamNode

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext


class TimedFrameStream(EventTimeMethods, FrameStream):
    """It keeps its event time through `mapFrames`, for as long as the column stays as it is."""

    def __init__(
        self, ssc: "StreamingContext", node: StreamNode, lateness: Lateness, column: str
    ) -> None:
        super().__init__(ssc, node)
        self._lateness, self._timing, self._column = lateness, lateness.timing, column

    def mapFrames(self, func: FrameFunction) -> "TimedFrameStream":
        node = super().mapFrames(func).node
        return TimedFrameStream(self._ssc, node, self._lateness, self._column)

    def lateRecords(self) -> FrameStream:
        """The rows that an operator below left out, as `withWatermark` or a join gave them."""
        return FrameStream(self._ssc, self._lateness.records())

    def windowAggregate(
        self,
        window: Shape,
        by: str | Sequence[str] = (),
        *,
        mode: str | Aggregate = "final",
        name: str | Aggregate | None = None,
        **aggregates: Aggregate,
    ) -> FrameStream:
        """A row for each key and window: when it closes, or in "update" mode when it changes.

        Its columns are the keys, `window_start`, `window_end`, and one for each aggregate.
        """
        keys = column_names(by)
        windowing = WindowSpec(window, keys, mode, name, aggregates)

        @lru_cache(maxsize=1)
        def plan(columns: tuple[Any, ...]) -> FrameTotals:
            schema = pl.Schema(columns)
            return FrameTotals(schema, self._time(schema), window, keys, windowing.aggregates)

        def scatter(frames: Frames, partitioner: Partitioner) -> tuple[FrameTotals, RDD]:
            totals = plan(tuple(frames.schema.items()))
            return totals, frames.scattered(partial(totals.scatter, self._timing.mark), partitioner)

        state = windowing.stateful(self.node, self._lateness, self._workers, scatter)
        node = self._of_state(state, lambda f: plan(tuple(f.schema.items())).output_schema)
        return FrameStream(self._ssc, node)

    def dropDuplicates(
        self, by: str | Sequence[str] | None = None, *, name: str | None = None
    ) -> "TimedFrameStream":
        """The first row of each key, which is by default all the columns.

        A key closes once the watermark is more than its delay past that row.
        """
        given, timing = None if by is None else _some_columns(by), self._timing
        partitioner = Partitioner(self._workers)

        def prepare(frames: Frames) -> tuple[Rule, list[RDD]]:
            keys = given or frames.schema.names()
            check_keys(frames.schema, keys)
            needed = pl.Schema({name: frames.schema[name] for name in keys})
            records = FrameRecords(needed, self._time(frames.schema), keys)
            layout = Layout(False, records.stored_keys)
            rule = DropDuplicates(records, timing.delay, timing.mark, layout)
            rows = Frames(stored(frames.rdd()), frames.schema)
            state.finish = partial(without_dropped, rows.source, without)
            return rule, [self._scattered(rows, records.scatter, partitioner)]

        inputs, tables = [(self.node, self._lateness)], Tables(partitioner)
        state = Closing(inputs, "dropDuplicates", name, tables, prepare, [given])
        node = self._of_state(state, lambda frames: frames.schema)
        return TimedFrameStream(self._ssc, node, self._lateness, self._column)

    def joinWithin(
        self,
        other: "TimedFrameStream",
        within: Duration | Sequence[Duration],
        on: str | Sequence[str],
        how: str = "inner",
        *,
        name: str | None = None,
    ) -> "TimedFrameStream":
        """A row for each two rows of a key that are up to `within` apart in time.

        `within` may be a pair: the least and the most that the right one is later. A right column
        whose name is taken gets the suffix "_right". The result has the time of the left row.
        """
        if not isinstance(other, TimedFrameStream):
            raise TypeError(
                "joinWithin needs two frame streams with event time. Call withWatermark()."
            )
        keys, bound = _some_columns(on), JoinBound.of(within, how)
        timing, result_timing = bound.link(self._timing, other._timing)
        partitioner = Partitioner(self._workers)

        def plan(left: Frames, right: Frames) -> tuple[FrameRecords, FrameRecords]:
            lefts = FrameRecords(left.schema, self._time(left.schema), keys)
            rights = FrameRecords(right.schema, other._time(right.schema), keys)
            if lefts.key_types != rights.key_types:
                raise TypeError(
                    f"{keys} are {lefts.key_types} on the left and {rights.key_types} on the "
                    "right. Cast them to the same types with mapFrames."
                )
            return lefts, rights

        def prepare(left: Frames, right: Frames) -> tuple[Rule, list[RDD]]:
            lefts, rights = plan(left, right)
            layout = Layout(
                False, lefts.stored_keys, join=StoredJoin(*bound, (lefts.columns, rights.columns))
            )
            rule = JoinWithin(lefts, rights, *bound, timing.mark, layout)
            state.finish = partial(in_left_order, rule, left.source)
            return rule, [
                self._scattered(left, lefts.scatter, partitioner),
                other._scattered(right, rights.scatter, partitioner),
            ]

        def schema(left: Frames, right: Frames) -> pl.Schema:
            lefts, rights = plan(left, right)
            return lefts.join_output(rights, []).data.schema

        inputs = [(side.node, side._lateness) for side in (self, other)]
        tables = Tables(by_first_item(partitioner))
        state = Closing(inputs, "joinWithin", name, tables, prepare, [keys, str(bound)])
        node = self._of_state(state, schema)
        lateness = FrameLateness(node, result_timing, self._column)
        return TimedFrameStream(self._ssc, node, lateness, self._column)

    def _time(self, schema: pl.Schema) -> TimeColumn:
        return TimeColumn.find(schema, self._column, self._timing.mark.unit)

    def _scattered(self, frames: Frames, scatter: Callable[..., Any], to: Partitioner) -> RDD:
        return frames.scattered(partial(scatter, self._timing.mark.earliest), to)


def with_watermark(
    stream: FrameStream, column: str, unit: str, policy: Policy, name: str | None
) -> TimedFrameStream:
    if not isinstance(column, str):
        raise TypeError("On frames, withWatermark takes the name of a column. Use mapFrames first.")

    def prepare(frames: Frames) -> tuple[RDD, LateSplitter]:
        time = TimeColumn.find(frames.schema, column, unit)
        return frames.source, FrameSplitter(frames.query, time, calling_site())

    watermark = Watermark(stream.node, prepare, column, unit, policy, name)
    timed = Derived(
        [watermark, *watermark.parents],
        lambda _, batch, frames: Frames(batch.records(), frames.schema),
    )
    lateness = FrameLateness(timed, StreamWatermark((watermark,)), column)
    return TimedFrameStream(stream.context(), timed, lateness, column)


def _some_columns(names: str | Sequence[str]) -> list[str]:
    if not (columns := column_names(names)):
        raise ValueError("Name at least one column for the key.")
    return columns
