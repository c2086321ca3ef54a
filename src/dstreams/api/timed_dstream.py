"""A DStream with event time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from dstreams.api.dstream import DStream, MapWithStateDStream
from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner
from dstreams.engine.operators import Apply
from dstreams.engine.shuffle import ShuffleAddressed
from dstreams.engine.task import Task
from dstreams.operators.event_time.duplicates import DropDuplicates
from dstreams.operators.event_time.input_order import in_left_order, stored, without_dropped
from dstreams.operators.event_time.joins import JoinWithin
from dstreams.operators.event_time.lateness import Closing, Lateness, RowLateness
from dstreams.operators.event_time.row_records import (
    By,
    Key,
    RowRecords,
    instants,
    traced,
    whole,
    without,
)
from dstreams.operators.event_time.timing import (
    EventTimeMethods,
    JoinBound,
    StreamWatermark,
    by_first_item,
)
from dstreams.operators.event_time.watermarks.node import Watermark
from dstreams.operators.event_time.watermarks.progress import Policy
from dstreams.operators.event_time.watermarks.splitting import LateSplitter, RowSplitter
from dstreams.operators.keyed.spec import StateSpec
from dstreams.operators.layouts import Layout, StoredJoin
from dstreams.operators.stateful import Tables
from dstreams.pipeline.chunks import Pairs
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.rdd import primitives
from dstreams.rdd.pairs import Unary
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.rdd import RDD
from dstreams.sites import Site, calling_site
from dstreams.state.store import Rule
from dstreams.state.typevars import K, R, S, T_co, U, V
from dstreams.streaming.graph import Derived, StreamNode

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.operators.aggregates.aggregate import Aggregate
    from dstreams.operators.event_time.windows.shapes import Shape


class TimedDStream(EventTimeMethods, DStream[T_co]):
    """Each record keeps its event time through the methods below, and loses it in any other."""

    def __init__(self, ssc: "StreamingContext", timed: StreamNode, lateness: Lateness) -> None:
        """`timed` makes (time, record) pairs."""
        records = Derived([timed], lambda _, rdd: rdd.values())
        # The very same site, by which the dashboard knows the two for one call.
        records.site = timed.site
        super().__init__(ssc, records)
        self._timed, self._lateness, self._timing = timed, lateness, lateness.timing

    def map(self, f: Callable[[T_co], U], preservesPartitioning: bool = False) -> "TimedDStream[U]":
        return self._keeping_time(RDD.mapValues, checked_function(f))

    def flatMap(
        self, f: Callable[[T_co], Iterable[U]], preservesPartitioning: bool = False
    ) -> "TimedDStream[U]":
        return self._keeping_time(RDD.flatMapValues, checked_function(f))

    def filter(self, f: Callable[[T_co], object]) -> "TimedDStream[T_co]":
        return self._keeping_time(RDD.filter, partial(_of_second, checked_function(f)))

    def mapValues(
        self: "TimedDStream[tuple[K, V]]", f: Callable[[V], U]
    ) -> "TimedDStream[tuple[K, U]]":
        return self.map(partial(_with_value, checked_function(f)))

    def flatMapValues(
        self: "TimedDStream[tuple[K, V]]", f: Callable[[V], Iterable[U]]
    ) -> "TimedDStream[tuple[K, U]]":
        return self.flatMap(partial(_with_values, checked_function(f)))

    def lateRecords(self) -> DStream:
        """The records that an operator below left out, as `withWatermark` or a join gave them."""
        return DStream(self._ssc, self._lateness.records())

    def windowAggregate(
        self,
        window: "Shape",
        by: By = (),
        *,
        mode: "str | Aggregate" = "final",
        name: "str | Aggregate | None" = None,
        **aggregates: "Aggregate",
    ) -> DStream:
        """A dict for each key and window: when it closes, or in "update" mode when it changes.

        `by` names fields of the records, or is a function whose result is named "key".
        """
        from dstreams.operators.event_time.windows.row_totals import RowTotals
        from dstreams.operators.event_time.windows.spec import WindowSpec

        key = Key(by)
        windowing = WindowSpec(window, key.names, mode, name, aggregates)
        totals = RowTotals(window, key, windowing.aggregates)

        def scatter(rdd: RDD, partitioner: Partitioner) -> tuple[RowTotals, RDD]:
            map_side = partial(totals.scatter, self._timing.mark, partitioner)
            partials = primitives.then(rdd, _Rejecting(map_side, calling_site()))
            return totals, primitives.shuffle(
                partials, ShuffleAddressed(), partitioner.numPartitions
            )

        state = windowing.stateful(
            self._timed, self._lateness, self._partitions(None), scatter, [by]
        )
        return DStream(self._ssc, state.emitted())

    def dropDuplicates(
        self, by: By | None = None, *, name: str | None = None
    ) -> "TimedDStream[T_co]":
        """The first record of each key, which is by default the whole record.

        A key closes once the watermark is more than its delay past that record.
        """
        key, timing = Key(whole if by is None else by), self._timing
        partitioner = Partitioner(self._partitions(None))

        def prepare(rdd: RDD) -> tuple[Rule, list[RDD]]:
            records, layout = (
                RowRecords(calling_site(), needs_values=False),
                Layout(True, key.stored),
            )
            rule = DropDuplicates(records, timing.delay, timing.mark, layout)
            keyed = stored(_keyed(key, rdd))
            state.finish = partial(without_dropped, keyed, without)
            return rule, [_scattered(records, partitioner, keyed)]

        inputs = [(self._timed, self._lateness)]
        state = Closing(inputs, "dropDuplicates", name, Tables(partitioner), prepare, [by])
        return TimedDStream(self._ssc, state.emitted(), self._lateness)

    def joinWithin(
        self,
        other: "TimedDStream",
        within: Duration | Sequence[Duration],
        on: By | None = None,
        how: str = "inner",
        *,
        name: str | None = None,
    ) -> "TimedDStream":
        """`(key, (left, right))` for records of a key that are up to `within` apart in time.

        `within` may be a pair: the least and the most that the right one is later. Without `on`,
        the records are (key, value) pairs. The result has the time of the left record.
        """
        if not isinstance(other, TimedDStream):
            raise TypeError("joinWithin needs two DStreams with event time. Call withWatermark().")
        key, bound = None if on is None else Key(on), JoinBound.of(within, how)
        timing, result_timing = bound.link(self._timing, other._timing)
        partitioner = Partitioner(self._partitions(None))

        def prepare(*sides: RDD) -> tuple[Rule, list[RDD]]:
            records = RowRecords(calling_site(), needs_values=True)
            layout = Layout(True, key.stored if key else None, join=StoredJoin(*bound))
            rule = JoinWithin(records, records, *bound, timing.mark, layout)
            state.finish = lambda emitted: _traced(
                result_timing, in_left_order(rule, sides[0], emitted)
            )
            return rule, [_scattered(records, partitioner, _keyed(key, rdd)) for rdd in sides]

        inputs = [(side._timed, side._lateness) for side in (self, other)]
        tables = Tables(by_first_item(partitioner))
        state = Closing(inputs, "joinWithin", name, tables, prepare, [on, str(bound)])
        pairs = state.emitted()
        return TimedDStream(self._ssc, pairs, RowLateness(pairs, result_timing))

    def mapWithState(
        self: "TimedDStream[tuple[K, V]]", spec: StateSpec[K, V, S, R], *, name: str | None = None
    ) -> "MapWithStateDStream[K, S, R]":
        """As for any DStream, and the function may also use the event time and the watermark."""
        pairs = Derived([self._timed], lambda _, rdd: _keyed(None, rdd))
        return DStream(self._ssc, pairs)._map_with_state(spec, name, lambda: self._timing.mark)

    def _keeping_time(self, method: Callable[..., RDD], function: Any) -> "TimedDStream":
        timed = Derived([self._timed], lambda _, rdd: method(rdd, function))
        return TimedDStream(self._ssc, timed, self._lateness)


def with_watermark(
    stream: DStream, time_of: Callable[[Any], Any], unit: str, policy: Policy, name: str | None
) -> TimedDStream:
    sorter = RowSplitter(time_of, unit, calling_site())

    def prepare(rdd: RDD) -> tuple[RDD, LateSplitter]:
        return rdd.keyBy(sorter.timed), sorter

    watermark = Watermark(stream.node, prepare, time_of, unit, policy, name)
    timing = StreamWatermark((watermark,))
    timed = Derived([watermark], lambda _, batch: _traced(timing, batch.records()))
    return TimedDStream(stream.context(), timed, RowLateness(timed, timing))


def _traced(timing: StreamWatermark, timed: RDD) -> RDD:
    mark = timing.mark
    if not mark.has_behind:
        return timed
    return primitives.then(timed, Apply(partial(traced, mark.before), calling_site()))


def _scattered(records: RowRecords, partitioner: Partitioner, keyed: RDD) -> RDD:
    addressed = primitives.then(keyed, Apply(partial(records.scatter, partitioner), calling_site()))
    return primitives.shuffle(addressed, ShuffleAddressed(), partitioner.numPartitions)


@dataclass
class _Rejecting:
    """Like `Apply`, for a function that first takes the site and where to put its bad records."""

    function: Callable[..., Chunks]
    site: Site

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        function = partial(self.function, self.site, task.new_rejects(self.site))
        return Apply(function, self.site).run(task, index, inputs)


def _keyed(key: Key | None, timed: RDD) -> RDD:
    """(key, (time, value)). With a `Key`, the value is the whole record."""
    pairs = timed.mapValues(_pair if key is None else partial(_with_key, key))
    return primitives.then(pairs, Apply(partial(_key_first, calling_site()), calling_site()))


def _pair(record: Any) -> tuple[Any, Any]:
    try:
        key, value = record
    except (TypeError, ValueError):
        raise TypeError("This needs (key, value) pairs. Map each record to a pair.") from None
    return key, value


def _with_key(key: Key, record: Any) -> tuple[Any, Any]:
    return key.of(record), record


def _key_first(site: Site, index: int, flow: Flow) -> Chunks:
    for timed in flow.columns(site):
        keys, values = zip(*timed.values, strict=True)
        yield Pairs(instants(keys), list(zip(timed.keys, values, strict=True)))


def _of_second(function: Unary, pair: tuple[Any, Any]) -> Any:
    return function(pair[1])


def _with_value(function: Unary, pair: tuple[Any, Any]) -> tuple[Any, Any]:
    return pair[0], function(pair[1])


def _with_values(function: Unary, pair: tuple[Any, Any]) -> Iterable[tuple[Any, Any]]:
    return ((pair[0], value) for value in function(pair[1]))
