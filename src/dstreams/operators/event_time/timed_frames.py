"""Builds the nodes of event time for frames."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner
from dstreams.frames.values import check_keys
from dstreams.operators.aggregates.aggregate import Aggregate
from dstreams.operators.event_time.frame_duplicates import FrameDuplicates
from dstreams.operators.event_time.frame_joins import FrameJoin, JoinColumns
from dstreams.operators.event_time.frame_lateness import FrameLateness
from dstreams.operators.event_time.frame_order import SortByOrder
from dstreams.operators.event_time.frame_records import FrameRecords, without
from dstreams.operators.event_time.frame_times import TimeColumn
from dstreams.operators.event_time.input_order import stored
from dstreams.operators.event_time.lateness import Lateness
from dstreams.operators.event_time.timed_node import RuleInput, TimedNode
from dstreams.operators.event_time.times import Mark
from dstreams.operators.event_time.timing import JoinBound, StreamWatermark
from dstreams.operators.event_time.watermarks.frame_splitting import FrameSplitter
from dstreams.operators.event_time.watermarks.node import Watermark
from dstreams.operators.event_time.watermarks.progress import Policy
from dstreams.operators.event_time.watermarks.splitting import LateSplitter
from dstreams.operators.event_time.windows.frame_totals import FrameTotals
from dstreams.operators.event_time.windows.shapes import Shape
from dstreams.operators.event_time.windows.spec import WindowSpec
from dstreams.operators.frame_nodes import column_names, of_state, once_per_schema
from dstreams.operators.frames import Frames
from dstreams.operators.layouts import Layout
from dstreams.rdd import primitives
from dstreams.rdd.rdd import RDD
from dstreams.sites import calling_site
from dstreams.state.store import Rule
from dstreams.streaming.graph import Derived, StreamNode


class TimedFrames(TimedNode):
    """Its node makes `Frames` that have the event time in `column`."""

    def __init__(self, node: StreamNode, lateness: Lateness, column: str) -> None:
        super().__init__(node, lateness)
        self._column = column

    @classmethod
    def of(
        cls, parent: StreamNode, column: str, unit: str, policy: Policy, name: str | None
    ) -> "TimedFrames":
        if not isinstance(column, str):
            raise TypeError(
                "On frames, withWatermark takes the name of a column. Use mapFrames first."
            )

        def prepare(frames: Frames) -> tuple[RDD, LateSplitter]:
            time = TimeColumn.find(frames.schema, column, unit)
            return frames.source, FrameSplitter(frames.query, time, calling_site())

        watermark = Watermark(parent, prepare, column, unit, policy, name)
        timed = Derived(
            [watermark, *watermark.parents],
            lambda _, batch, frames: Frames(batch.records(), frames.schema),
        )
        return cls(timed, FrameLateness(timed, StreamWatermark((watermark,)), column), column)

    @classmethod
    def timeless(cls, node: StreamNode) -> "TimedFrames":
        """For state that is kept for ever: every time is 0, and no watermark passes it."""
        return cls(node, Lateness(node, StreamWatermark(())), "")

    def with_node(self, node: StreamNode) -> "TimedFrames":
        """A node below this one, which keeps the column."""
        return TimedFrames(node, self.lateness, self._column)

    def window_aggregate(
        self,
        window: Shape,
        by: str | Sequence[str],
        mode: str | Aggregate,
        aggregates: dict[str, Aggregate],
        partitions: int,
        name: str | Aggregate | None,
    ) -> StreamNode:
        keys = column_names(by)
        spec = WindowSpec(window, keys, mode, name, aggregates)
        plan = once_per_schema(
            lambda schema: FrameTotals(schema, self.time(schema), window, keys, spec.aggregates)
        )

        def scatter(frames: Frames, partitioner: Partitioner) -> tuple[FrameTotals, RDD]:
            totals = plan(frames)
            return totals, frames.scattered(partial(totals.scatter, self.timing.mark), partitioner)

        state = spec.stateful(self.node, self.lateness, partitions, scatter)
        return of_state(state, lambda frames: plan(frames).output_schema)

    def drop_duplicates(
        self, by: str | Sequence[str] | None, partitions: int, name: str | None
    ) -> "TimedFrames":
        given = None if by is None else _some_columns(by)

        def plan(frames: Frames) -> tuple[Rule, RuleInput]:
            keys = given or frames.schema.names()
            check_keys(frames.schema, keys)
            needed = pl.Schema({key: frames.schema[key] for key in keys})
            records = self.records(frames.schema, keys, needed)
            rows = Frames(stored(frames.rdd()), frames.schema)
            timing = self.timing
            layout = Layout(False, records.stored_keys, is_for_ever=not timing.watermarks)
            rule = FrameDuplicates(needed, timing.delay, timing.mark, layout)
            return rule, self.rule_input(records, rows)

        state = self._deduplicating(given, plan, without, partitions, name)
        return self.with_node(of_state(state, lambda frames: frames.schema))

    def join_within(
        self,
        other: "TimedFrames",
        within: Duration | Sequence[Duration] | None,
        on: str | Sequence[str],
        how: str,
        partitions: int,
        name: str | None,
    ) -> "TimedFrames":
        keys, bound = _some_columns(on), JoinBound.of(within, how)

        def plan(mark: Mark, left: Frames, right: Frames) -> tuple[Rule, list[RuleInput]]:
            lefts, rights = self.records(left.schema, keys), other.records(right.schema, keys)
            if lefts.key_types != rights.key_types:
                raise TypeError(
                    f"{keys} are {lefts.key_types} on the left and {rights.key_types} on the "
                    "right. Cast them to the same types with mapFrames."
                )
            join = bound.stored((lefts.columns, rights.columns))
            columns = JoinColumns(keys, (left.schema, right.schema))
            rule = FrameJoin(columns, bound, mark, Layout(False, lefts.stored_keys, join=join))
            return rule, [self.rule_input(lefts, left), other.rule_input(rights, right)]

        def schema(left: Frames, right: Frames) -> pl.Schema:
            return JoinColumns(keys, (left.schema, right.schema)).schema

        def in_order(timing: StreamWatermark, placed: RDD) -> RDD:
            return primitives.then(placed, SortByOrder())

        state, timing = self._joining(other, keys, bound, plan, in_order, partitions, name)
        node = of_state(state, schema)
        return TimedFrames(node, FrameLateness(node, timing, self._column), self._column)

    def records(
        self, schema: pl.Schema, keys: Sequence[str], needed: pl.Schema | None = None
    ) -> FrameRecords:
        time = self.time(schema) if self.timing.watermarks else None
        return FrameRecords(needed or schema, time, keys)

    def time(self, schema: pl.Schema) -> TimeColumn:
        return TimeColumn.find(schema, self._column, self.timing.mark.unit)

    def rule_input(self, records: FrameRecords, frames: Frames) -> RuleInput:
        map_side = partial(records.scatter, self.timing.mark.earliest)
        return RuleInput(frames.source, partial(frames.scattered, map_side))


def _some_columns(names: str | Sequence[str]) -> list[str]:
    if not (columns := column_names(names)):
        raise ValueError("Name at least one column for the key.")
    return columns
