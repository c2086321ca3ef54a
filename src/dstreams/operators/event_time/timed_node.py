"""A node with event time, and the building of the operators that rows and frames share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from dstreams.engine.hashing import Partitioner
from dstreams.operators.event_time.duplicates import DropDuplicates
from dstreams.operators.event_time.input_order import in_left_order, without_dropped
from dstreams.operators.event_time.joins import JoinWithin
from dstreams.operators.event_time.lateness import Closing, Lateness
from dstreams.operators.event_time.records import Records
from dstreams.operators.event_time.times import Time
from dstreams.operators.event_time.timing import JoinBound, StreamWatermark, by_first_item
from dstreams.operators.layouts import Layout
from dstreams.operators.stateful import Tables
from dstreams.rdd.rdd import RDD
from dstreams.state.store import Rule
from dstreams.streaming.graph import StreamNode


class RuleInput(NamedTuple):
    """One batch of a parent, for a rule that takes whole records."""

    records: Records
    source: RDD
    # Shuffles the records to the partitions of their keys.
    scatter: Callable[[Partitioner], RDD]


class TimedNode:
    def __init__(self, node: StreamNode, lateness: Lateness) -> None:
        self.node, self.lateness, self.timing = node, lateness, lateness.timing

    def watermark(self) -> Time | None:
        mark = self.timing.mark
        return mark.known(mark.after)

    def late_count(self) -> int:
        return sum(watermark.progress.late for watermark in set(self.timing.watermarks))

    def _deduplicating(
        self,
        by: Any,
        plan: Callable[[Any], tuple[Layout, RuleInput]],
        without: Callable[..., Any],
        partitions: int,
        name: str | None,
    ) -> Closing:
        partitioner = Partitioner(partitions)

        def prepare(made: Any) -> tuple[Rule, list[RDD]]:
            layout, given = plan(made)
            state.finish = partial(without_dropped, given.source, without)
            rule = DropDuplicates(given.records, self.timing.delay, self.timing.mark, layout)
            return rule, [given.scatter(partitioner)]

        inputs = [(self.node, self.lateness)]
        state = Closing(inputs, "dropDuplicates", name, Tables(partitioner), prepare, [by])
        return state

    def _joining(
        self,
        other: "TimedNode",
        on: Any,
        bound: JoinBound,
        plan: Callable[[Any, Any], tuple[Layout, Sequence[RuleInput]]],
        partitions: int,
        name: str | None,
    ) -> tuple[Closing, StreamWatermark]:
        """The join, and the watermark of its output."""
        timing, output_timing = bound.link(self.timing, other.timing)
        partitioner = Partitioner(partitions)

        def prepare(*made: Any) -> tuple[Rule, list[RDD]]:
            layout, (left, right) = plan(*made)
            rule = JoinWithin(left.records, right.records, *bound, timing.mark, layout)
            state.finish = lambda emitted: self._traced(
                output_timing, in_left_order(rule, left.source, emitted)
            )
            return rule, [left.scatter(partitioner), right.scatter(partitioner)]

        inputs = [(side.node, side.lateness) for side in (self, other)]
        tables = Tables(by_first_item(partitioner))
        state = Closing(inputs, "joinWithin", name, tables, prepare, [on, str(bound)])
        return state, output_timing

    @staticmethod
    def _traced(timing: StreamWatermark, timed: RDD) -> RDD:
        """The records, with whatever their `Lateness` needs to find the late ones again."""
        return timed
