"""Transformations over sliding windows. Lengths and slides are multiples of the stream's slide."""

from collections.abc import Callable, Sequence
from operator import add, iadd, itemgetter, sub
from typing import TYPE_CHECKING, Any

from dstreams.api.stream_stateless import Stateless, under_one_key
from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner
from dstreams.operators.keyed.updating import SlideWindow
from dstreams.operators.stateful import Tables
from dstreams.operators.windows.panes import MergingWindow, SubtractingWindow, Window, checked_span
from dstreams.pipeline.steps import counted_once
from dstreams.rdd import primitives
from dstreams.rdd.pairs import Binary
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.rdd import RDD
from dstreams.rdd.result_iterable import ResultIterable

if TYPE_CHECKING:
    from dstreams.api.dstream import DStream


class Windowed(Stateless):
    """`name` is what a restart knows a window's contents by, however the program has changed."""

    def window(
        self,
        windowDuration: Duration,
        slideDuration: Duration | None = None,
        *,
        name: str | None = None,
    ) -> "DStream":
        """At each slide, all the records of the last `windowDuration`."""
        return self._ssc._stream(Window(self._template, windowDuration, slideDuration, name))

    def reduceByKeyAndWindow(
        self,
        func: Binary,
        invFunc: Binary | None,
        windowDuration: Duration,
        slideDuration: Duration | None = None,
        numPartitions: int | None = None,
        filterFunc: Callable[[tuple[Any, Any]], object] | None = None,
        *,
        name: str | None = None,
    ) -> "DStream":
        """Merge each key's values in the window.

        `invFunc` takes a value back out of a total. With it, a key stays after its last value has
        left, until `filterFunc((key, total))` is false.
        """
        checked_span(self._template, windowDuration, slideDuration)
        if invFunc is not None and not callable(invFunc):
            raise TypeError(
                f"invFunc is {invFunc!r}. Without an inverse, pass None: "
                "reduceByKeyAndWindow(func, None, windowDuration, slideDuration)."
            )
        count = self._partitions(numPartitions)
        unite = self._ssc.sparkContext.union

        def merge(rdds: Sequence[RDD]) -> RDD:
            return unite(rdds).reduceByKey(func, count)

        window = self.reduceByKey(func, count)._template, windowDuration, slideDuration, name
        if invFunc is None:
            return self._ssc._stream(MergingWindow(merge, *window))
        rule = SlideWindow(func, invFunc, filterFunc and checked_function(filterFunc))
        template = SubtractingWindow(rule, Tables(Partitioner(count)), merge, *window)
        totals = self._ssc._stream(template)
        return totals.filter(filterFunc) if filterFunc and not template.is_long else totals

    def reduceByWindow(
        self,
        reduceFunc: Binary,
        invReduceFunc: Binary | None,
        windowDuration: Duration,
        slideDuration: Duration,
        *,
        name: str | None = None,
    ) -> "DStream":
        totals = self.map(under_one_key).reduceByKeyAndWindow(
            reduceFunc, invReduceFunc, windowDuration, slideDuration, 1, name=name
        )
        return totals._each(RDD.values)

    def countByWindow(
        self, windowDuration: Duration, slideDuration: Duration, *, name: str | None = None
    ) -> "DStream":
        counts = self._each(primitives.counts).filter(bool)
        return counts.reduceByWindow(add, sub, windowDuration, slideDuration, name=name)

    def countByValueAndWindow(
        self,
        windowDuration: Duration,
        slideDuration: Duration,
        numPartitions: int | None = None,
        *,
        name: str | None = None,
    ) -> "DStream":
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
        lists = self.mapValues(_in_a_list).reduceByKeyAndWindow(
            iadd, _without_oldest, windowDuration, slideDuration, numPartitions, name=name
        )
        return lists.mapValues(ResultIterable)


def _in_a_list(value: Any) -> list[Any]:
    return [value]


def _without_oldest(values: list[Any], oldest: list[Any]) -> list[Any]:
    return values[len(oldest) :]
