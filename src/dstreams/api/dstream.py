"""The DStream class."""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from operator import add, iadd, itemgetter, sub
from typing import TYPE_CHECKING, Any, Generic, Self

from dstreams.api.callbacks import print_batch, returning_rdd, with_optional_time
from dstreams.api.untimed import Untimed
from dstreams.connectors.files.text_sink import text_files_sink
from dstreams.durations import Duration, milliseconds
from dstreams.engine.hashing import Partitioner, portable_hash
from dstreams.operators.event_time.row_records import time_field
from dstreams.operators.event_time.times import Mark
from dstreams.operators.event_time.watermarks.node import MAX_AHEAD, MAX_JUMP, policy
from dstreams.operators.keyed.mapping import NO_WATERMARK, MapWithState
from dstreams.operators.keyed.spec import StateSpec
from dstreams.operators.keyed.timed_mapping import TimedMapWithState
from dstreams.operators.keyed.updating import SlideWindow, UpdateStateByKey
from dstreams.operators.stateful import Stateful, Tables
from dstreams.operators.windows.panes import MergingWindow, SubtractingWindow, Window, checked_span
from dstreams.pipeline.steps import PairWithOne, counted_once
from dstreams.rdd import primitives
from dstreams.rdd.pairs import Binary, KeyHash, Unary
from dstreams.rdd.primitives import checked_count, checked_function
from dstreams.rdd.rdd import RDD
from dstreams.rdd.result_iterable import ResultIterable
from dstreams.rdd.storage_level import StorageLevel
from dstreams.rdd.transformations import IndexedFunction, PartitionFunction
from dstreams.sites import calling_site
from dstreams.state.store import Rule
from dstreams.state.typevars import K, R, S, T_co, U, V
from dstreams.streaming.explanation import explain_streams
from dstreams.streaming.graph import Batch, Derived, Output, StreamNode
from dstreams.streaming.saving import SinkOutput
from dstreams.streaming.sink import Sink

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.api.frame_stream import FrameStream
    from dstreams.api.timed_dstream import TimedDStream


class DStream(Untimed, Generic[T_co]):
    """A stream of records, which makes one RDD at each batch time.

    The lengths and slides of windows are multiples of the stream's slide. `name` is what a restart
    knows a window or state by, however the program has changed.
    """

    _why_driver_only = "A task cannot use a DStream. Combine streams with join or transformWith."

    def __init__(self, ssc: "StreamingContext", node: StreamNode) -> None:
        self._ssc = ssc
        self.node = node
        self.is_cached = False
        self.is_checkpointed = False

    @property
    def _template(self) -> StreamNode:
        return self.node

    def context(self) -> "StreamingContext":
        return self._ssc

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a DStream exists only on the driver")

    def transform(self, func: Callable[..., RDD]) -> "DStream":
        """In each batch, call `func(rdd)` or `func(time, rdd)` on the driver. It returns an RDD."""
        return self._derive(returning_rdd(with_optional_time(func, 1)))

    def transformWith(
        self, func: Callable[..., RDD], other: "DStream", keepSerializer: bool = False
    ) -> "DStream":
        """Like `transform`, with `func(rdd, other_rdd)` or `func(time, rdd, other_rdd)`."""
        return self._derive(returning_rdd(with_optional_time(func, 2)), [other])

    def foreachRDD(self, func: Callable[..., object]) -> None:
        """In each batch, call `func(rdd)` or `func(time, rdd)` on the driver."""
        self._output(with_optional_time(func, 1))

    def pprint(self, num: int = 10) -> None:
        """Print the first records of each batch."""

        def show(batch: Batch, rdd: RDD) -> None:
            records = rdd.take(num + 1)
            more = ["..."] if len(records) > num else []
            print_batch(batch, [*map(str, records[:num]), *more])

        self._output(show)

    def saveTo(self, sink: Sink, *, name: str | None = None) -> None:
        """Deliver each batch to a sink, such as `sinks.Files`, exactly once."""
        SinkOutput(self.node.graph, [self.node], sink, name)

    def saveAsTextFiles(self, prefix: str | os.PathLike[str], suffix: str | None = None) -> None:
        """Save each batch, exactly once, in a folder `prefix-TIME.suffix`."""
        self.saveTo(text_files_sink(os.fspath(prefix), suffix))

    def cache(self) -> Self:
        """Cache each batch, for a stream that several outputs read."""
        return self.persist(StorageLevel.MEMORY_ONLY)

    def persist(self, storageLevel: StorageLevel) -> Self:
        self.node.graph.check_open("cache() or persist()")
        self.node.afterwards.append(lambda batch, rdd: rdd.persist(storageLevel))
        self.is_cached = self.node.is_cached = True
        return self

    def checkpoint(self, interval: Duration) -> Self:
        """This often, store the batch and cut its lineage. State and windows never need it."""
        self.node.graph.check_open("checkpoint()")
        period = milliseconds(interval, "The checkpoint interval")

        def store(batch: Batch, rdd: RDD) -> None:
            if batch.is_multiple_of(period):
                rdd._store(batch.store)

        self.node.afterwards.append(store)
        self.is_checkpointed = True
        return self

    def slice(self, begin: datetime | float, end: datetime | float) -> list[RDD]:
        """The RDDs between two times, both included, as far back as `ssc.remember` keeps them."""
        first, last = (
            round(1000 * (t.timestamp() if isinstance(t, datetime) else t)) for t in (begin, end)
        )
        made = self.node.made.copy()
        return [rdd for time, rdd in made.items() if first - self.node.slide < time <= last]

    def explain(self) -> None:
        """Print a batch's stages, which of their steps are lifted, and why each other is not."""
        print(explain_streams(self._ssc.sparkContext, [self.node]))

    def map(self, f: Callable[[T_co], U], preservesPartitioning: bool = False) -> "DStream[U]":
        return self._each(RDD.map, checked_function(f), preservesPartitioning)

    def flatMap(
        self, f: Callable[[T_co], Iterable[U]], preservesPartitioning: bool = False
    ) -> "DStream[U]":
        return self._each(RDD.flatMap, checked_function(f), preservesPartitioning)

    def filter(self, f: Callable[[T_co], object]) -> "DStream[T_co]":
        return self._each(RDD.filter, checked_function(f))

    def mapValues(self: "DStream[tuple[K, V]]", f: Callable[[V], U]) -> "DStream[tuple[K, U]]":
        return self._each(RDD.mapValues, checked_function(f))

    def flatMapValues(
        self: "DStream[tuple[K, V]]", f: Callable[[V], Iterable[U]]
    ) -> "DStream[tuple[K, U]]":
        return self._each(RDD.flatMapValues, checked_function(f))

    def mapPartitions(self, f: PartitionFunction, preservesPartitioning: bool = False) -> "DStream":
        return self._each(RDD.mapPartitions, checked_function(f), preservesPartitioning)

    def mapPartitionsWithIndex(
        self, f: IndexedFunction, preservesPartitioning: bool = False
    ) -> "DStream":
        return self._each(RDD.mapPartitionsWithIndex, checked_function(f), preservesPartitioning)

    def glom(self) -> "DStream[list[T_co]]":
        return self._each(RDD.glom)

    def repartition(self, numPartitions: int) -> "DStream[T_co]":
        return self._each(RDD.repartition, checked_count(numPartitions))

    def partitionBy(
        self, numPartitions: int, partitionFunc: KeyHash = portable_hash
    ) -> "DStream[T_co]":
        return self._each(RDD.partitionBy, self._partitions(numPartitions), partitionFunc)

    def count(self) -> "DStream[int]":
        """The number of records in each batch."""
        return self._each(primitives.counts).reduce(operator.add)

    def reduce(self, func: Callable[[T_co, T_co], T_co]) -> "DStream[T_co]":
        """Each batch merged into one record, or none if it is empty."""
        return self.map(under_one_key).reduceByKey(func, 1)._each(RDD.values)

    def countByValue(self) -> "DStream[tuple[T_co, int]]":
        return self._each(primitives.step, PairWithOne, counted_once, False).reduceByKey(
            operator.add
        )

    def reduceByKey(
        self: "DStream[tuple[K, V]]", func: Callable[[V, V], V], numPartitions: int | None = None
    ) -> "DStream[tuple[K, V]]":
        return self._each(RDD.reduceByKey, checked_function(func), self._partitions(numPartitions))

    def combineByKey(
        self,
        createCombiner: Unary,
        mergeValue: Binary,
        mergeCombiners: Binary,
        numPartitions: int | None = None,
    ) -> "DStream":
        functions = map(checked_function, (createCombiner, mergeValue, mergeCombiners))
        return self._each(RDD.combineByKey, *functions, self._partitions(numPartitions))

    def groupByKey(self, numPartitions: int | None = None) -> "DStream":
        return self._each(RDD.groupByKey, self._partitions(numPartitions))

    def union(self, other: "DStream[U]") -> "DStream[T_co | U]":
        return self._derive(lambda batch, left, right: left.union(right), [other])

    def cogroup(self, other: "DStream", numPartitions: int | None = None) -> "DStream":
        return self._joined(RDD.cogroup, other, numPartitions)

    def join(
        self: "DStream[tuple[K, V]]",
        other: "DStream[tuple[K, U]]",
        numPartitions: int | None = None,
    ) -> "DStream[tuple[K, tuple[V, U]]]":
        return self._joined(RDD.join, other, numPartitions)

    def leftOuterJoin(
        self: "DStream[tuple[K, V]]",
        other: "DStream[tuple[K, U]]",
        numPartitions: int | None = None,
    ) -> "DStream[tuple[K, tuple[V, U | None]]]":
        return self._joined(RDD.leftOuterJoin, other, numPartitions)

    def rightOuterJoin(
        self: "DStream[tuple[K, V]]",
        other: "DStream[tuple[K, U]]",
        numPartitions: int | None = None,
    ) -> "DStream[tuple[K, tuple[V | None, U]]]":
        return self._joined(RDD.rightOuterJoin, other, numPartitions)

    def fullOuterJoin(
        self: "DStream[tuple[K, V]]",
        other: "DStream[tuple[K, U]]",
        numPartitions: int | None = None,
    ) -> "DStream[tuple[K, tuple[V | None, U | None]]]":
        return self._joined(RDD.fullOuterJoin, other, numPartitions)

    def window(
        self,
        windowDuration: Duration,
        slideDuration: Duration | None = None,
        *,
        name: str | None = None,
    ) -> "DStream[T_co]":
        """At each slide, all the records of the last `windowDuration`."""
        return DStream(self._ssc, Window(self.node, windowDuration, slideDuration, name))

    def reduceByKeyAndWindow(
        self: "DStream[tuple[K, V]]",
        func: Callable[[V, V], V],
        invFunc: Binary | None,
        windowDuration: Duration,
        slideDuration: Duration | None = None,
        numPartitions: int | None = None,
        filterFunc: Callable[[tuple[Any, Any]], object] | None = None,
        *,
        name: str | None = None,
    ) -> "DStream[tuple[K, V]]":
        """Merge each key's values in the window.

        `invFunc` takes a value back out of a total. With it, a key stays after its last value has
        left, until `filterFunc((key, total))` is false.
        """
        checked_span(self.node, windowDuration, slideDuration)
        if invFunc is not None and not callable(invFunc):
            raise TypeError(
                f"invFunc is {invFunc!r}. Without an inverse, pass None: "
                "reduceByKeyAndWindow(func, None, windowDuration, slideDuration)."
            )
        count = self._partitions(numPartitions)
        unite = self._ssc.sparkContext.union

        def merge(rdds: Sequence[RDD]) -> RDD:
            return unite(rdds).reduceByKey(func, count)

        window = self.reduceByKey(func, count).node, windowDuration, slideDuration, name
        if invFunc is None:
            return DStream(self._ssc, MergingWindow(merge, *window))
        rule = SlideWindow(func, invFunc, filterFunc and checked_function(filterFunc))
        node = SubtractingWindow(rule, Tables(Partitioner(count)), merge, *window)
        totals = DStream(self._ssc, node)
        return totals.filter(filterFunc) if filterFunc and not node.is_long else totals

    def reduceByWindow(
        self,
        reduceFunc: Callable[[T_co, T_co], T_co],
        invReduceFunc: Binary | None,
        windowDuration: Duration,
        slideDuration: Duration,
        *,
        name: str | None = None,
    ) -> "DStream[T_co]":
        totals = self.map(under_one_key).reduceByKeyAndWindow(
            reduceFunc, invReduceFunc, windowDuration, slideDuration, 1, name=name
        )
        return totals._each(RDD.values)

    def countByWindow(
        self, windowDuration: Duration, slideDuration: Duration, *, name: str | None = None
    ) -> "DStream[int]":
        counts = self._each(primitives.counts).filter(bool)
        return counts.reduceByWindow(add, sub, windowDuration, slideDuration, name=name)

    def countByValueAndWindow(
        self,
        windowDuration: Duration,
        slideDuration: Duration,
        numPartitions: int | None = None,
        *,
        name: str | None = None,
    ) -> "DStream[tuple[T_co, int]]":
        return self.map(counted_once).reduceByKeyAndWindow(
            add, sub, windowDuration, slideDuration, numPartitions, itemgetter(1), name=name
        )

    def groupByKeyAndWindow(
        self,
        windowDuration: Duration,
        slideDuration: Duration,
        numPartitions: int | None = None,
        *,
        name: str | None = None,
    ) -> "DStream":
        lists = self._each(RDD.mapValues, _in_a_list).reduceByKeyAndWindow(
            iadd, _without_oldest, windowDuration, slideDuration, numPartitions, name=name
        )
        return lists.mapValues(ResultIterable)

    def updateStateByKey(
        self,
        updateFunc: Callable[[list[Any], Any], Any],
        numPartitions: int | None = None,
        initialRDD: RDD | Iterable[Any] | None = None,
        *,
        name: str | None = None,
    ) -> "DStream":
        """Every (key, state), after `updateFunc(new_values, state)` has run for every key.

        Returning None removes the key. With many idle keys, `mapWithState` is much faster.
        """
        rule = UpdateStateByKey(checked_function(updateFunc), calling_site())
        state = self._stateful(
            "updateStateByKey", name, updateFunc, lambda: rule, numPartitions, initialRDD
        )
        return DStream(self._ssc, Derived([state], lambda _, advanced: advanced.contents()))

    def mapWithState(
        self: "DStream[tuple[K, V]]", spec: StateSpec[K, V, S, R], *, name: str | None = None
    ) -> "MapWithStateDStream[K, S, R]":
        """What the spec's function returns for each (key, value), given the key's state."""
        return self._map_with_state(spec, name, None)

    def withWatermark(
        self,
        eventTime: Callable[[T_co], Any] | str,
        delay: Duration,
        *,
        unit: str = "s",
        idle: Duration | None = None,
        maxJump: Duration = MAX_JUMP,
        maxAhead: Duration | None = MAX_AHEAD,
        name: str | None = None,
    ) -> "TimedDStream[T_co]":
        """The records, each with the time that this function or field gives.

        The watermark stays `delay` behind the slowest partition of the input, and behind the clock.
        A number counts `unit` since the epoch. After `idle` of silence, event time runs on with the
        batches. One record alone cannot move it by over `maxJump`. Times may run `maxAhead` ahead
        of the clock, or with None, as in a simulation, by any amount.
        """
        from dstreams.api.timed_dstream import with_watermark

        time_of = partial(time_field, eventTime) if isinstance(eventTime, str) else eventTime
        settings = policy(delay, idle, maxJump, maxAhead)
        return with_watermark(self, checked_function(time_of), unit, settings, name)

    def toFrames(self, schema: Any) -> "FrameStream":
        """Dicts, tuples or single values as frames. A value that does not fit is an error."""
        from dstreams.api.frame_stream import frames_of_rows

        return frames_of_rows(self, schema)

    def _derive(
        self, function: Callable[..., RDD | None], others: Sequence["DStream"] = ()
    ) -> "DStream":
        for other in others:
            if not isinstance(other, DStream):
                raise TypeError(
                    f"Expected a DStream, not {type(other).__name__}. To combine a stream with an "
                    "RDD, use transform(lambda rdd: rdd.join(other))."
                )
        node = Derived([stream.node for stream in (self, *others)], function)
        node.takes_rdds = True
        return DStream(self._ssc, node)

    def _each(self, method: Callable[..., RDD], *arguments: Any) -> "DStream":
        """Call an RDD method on each batch."""
        return self._derive(lambda batch, rdd: method(rdd, *arguments))

    def _output(self, function: Callable[[Batch, RDD], object]) -> None:
        Output([self.node], function)

    def _partitions(self, requested: int | None) -> int:
        default = self._ssc.sparkContext.defaultParallelism
        return default if requested is None else checked_count(requested)

    def _joined(self, join: Callable[..., RDD], other: "DStream", count: int | None) -> "DStream":
        partitions = self._partitions(count)
        return self._derive(lambda batch, left, right: join(left, right, partitions), [other])

    def _map_with_state(
        self, spec: StateSpec, name: str | None, mark: Callable[[], Mark] | None
    ) -> "MapWithStateDStream":
        if not isinstance(spec, StateSpec):
            raise TypeError("mapWithState needs a spec: mapWithState(StateSpec.function(f)).")
        if spec._event_timeout and not mark:
            raise TypeError(NO_WATERMARK)
        function, on_timer = spec._function, spec._on_timer
        basics = function, spec._timeout, calling_site()
        event_timeout = spec._event_timeout and 1000 * spec._event_timeout

        def rule() -> Rule:
            if mark or on_timer:
                return TimedMapWithState(*basics, on_timer, event_timeout, mark() if mark else None)
            return MapWithState(*basics)

        options = spec._partitions, spec._initial
        state = self._stateful("mapWithState", name, function, rule, *options)
        state.has_timeouts = spec._timeout is not None or on_timer is not None
        return MapWithStateDStream(self._ssc, state)

    def _stateful(
        self,
        kind: str,
        name: str | None,
        function: Callable[..., Any],
        rule: Callable[[], Rule],
        partitions: int | None,
        initial: RDD | Iterable[Any] | None,
    ) -> Stateful:
        partitioner = Partitioner(self._partitions(partitions))
        tables = Tables(partitioner, None if initial is None else self._ssc.as_rdd(initial))

        def prepare(rdd: RDD) -> tuple[Rule, list[RDD]]:
            return rule(), [primitives.partitioned(rdd, partitioner)]

        return Stateful([self.node], kind, name, tables, prepare, [function])


class MapWithStateDStream(DStream[R], Generic[K, S, R]):
    def __init__(self, ssc: "StreamingContext", state: Stateful) -> None:
        super().__init__(ssc, state.emitted())
        self._state = state

    def stateSnapshots(self) -> DStream[tuple[K, S]]:
        """Every (key, state) after each batch."""
        return DStream(self._ssc, Derived([self._state], lambda _, advanced: advanced.contents()))


def under_one_key(record: Any) -> tuple[None, Any]:
    return None, record


def _in_a_list(value: Any) -> list[Any]:
    return [value]


def _without_oldest(values: list[Any], oldest: list[Any]) -> list[Any]:
    return values[len(oldest) :]
