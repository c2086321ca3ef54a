"""Transformations over sliding windows. Lengths and slides are multiples of the stream's slide."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner
from dstreams.rdd.base import checked_function
from dstreams.rdd.dataset import RDD
from dstreams.rdd.pairs import Binary
from dstreams.rdd.result_iterable import ResultIterable
from dstreams.state.store import Rule
from dstreams.state.updating import SlideWindow
from dstreams.streaming.graph import Derived
from dstreams.streaming.stateful import Stateful
from dstreams.streaming.stream_stateless import Stateless, counted_once, under_one_key
from dstreams.streaming.windows import MergedPanes, Panes, View

if TYPE_CHECKING:
    from dstreams.streaming.dstream import DStream

# Spark uses an inverse from this many slides on. It shows: only then do expired keys remain.
_SLIDES_FOR_INVERSE = 5


class Windowed(Stateless):
    def window(self, windowDuration: Duration, slideDuration: Duration | None = None) -> "DStream":
        """At each slide, all the records of the last `windowDuration`."""
        panes = Panes(self._template, windowDuration, slideDuration)
        unite = self._ssc.sparkContext.union
        return self._ssc._stream(Derived([panes], lambda _, view: unite(view.pick(view.inside))))

    def reduceByKeyAndWindow(
        self,
        func: Binary,
        invFunc: Binary | None,
        windowDuration: Duration,
        slideDuration: Duration | None = None,
        numPartitions: int | None = None,
        filterFunc: Callable[[tuple[Any, Any]], object] | None = None,
    ) -> "DStream":
        """Merge each key's values in the window.

        `invFunc` takes a value back out of a total. With it, a key stays after its last value has
        left, until `filterFunc((key, total))` is false.
        """
        if invFunc is not None and not callable(invFunc):
            raise TypeError(
                f"invFunc is {invFunc!r}. Without an inverse, pass None: "
                "reduceByKeyAndWindow(func, None, windowDuration, slideDuration)."
            )
        count = self._partitions(numPartitions)
        panes = Panes(self.reduceByKey(func, count)._template, windowDuration, slideDuration)

        def merge(rdds: Sequence[RDD]) -> RDD:
            return self._ssc.sparkContext.union(rdds).reduceByKey(func, count)

        is_long = panes.length >= _SLIDES_FOR_INVERSE * panes.slide
        if invFunc and is_long:
            rule = SlideWindow(func, invFunc, filterFunc and checked_function(filterFunc))

            def prepare(view: View) -> tuple[Rule, list[RDD]]:
                return rule, [merge(view.pick(view.leaving)), merge(view.pick(view.entering))]

            totals = Stateful(panes, "windowTotals", None, Partitioner(count), prepare)
            return self._ssc._stream(Derived([totals], lambda _, advanced: advanced.contents()))

        cover = MergedPanes(merge).cover if is_long else lambda view: view.pick(view.inside)
        merged = self._ssc._stream(Derived([panes], lambda _, view: merge(cover(view))))
        return merged.filter(filterFunc) if invFunc and filterFunc else merged

    def reduceByWindow(
        self,
        reduceFunc: Binary,
        invReduceFunc: Binary | None,
        windowDuration: Duration,
        slideDuration: Duration,
    ) -> "DStream":
        keyed = self.map(under_one_key)
        totals = keyed.reduceByKeyAndWindow(
            reduceFunc, invReduceFunc, windowDuration, slideDuration, 1
        )
        return totals._each(RDD.values)

    def countByWindow(self, windowDuration: Duration, slideDuration: Duration) -> "DStream":
        counts = self._each(RDD._counts).filter(bool)
        return counts.reduceByWindow(operator.add, operator.sub, windowDuration, slideDuration)

    def countByValueAndWindow(
        self, windowDuration: Duration, slideDuration: Duration, numPartitions: int | None = None
    ) -> "DStream":
        is_present = operator.itemgetter(1)
        return self.map(counted_once).reduceByKeyAndWindow(
            operator.add, operator.sub, windowDuration, slideDuration, numPartitions, is_present
        )

    def groupByKeyAndWindow(
        self, windowDuration: Duration, slideDuration: Duration, numPartitions: int | None = None
    ) -> "DStream":
        lists = self.mapValues(_in_a_list).reduceByKeyAndWindow(
            operator.iadd, _without_oldest, windowDuration, slideDuration, numPartitions
        )
        return lists.mapValues(ResultIterable)


def _in_a_list(value: Any) -> list[Any]:
    return [value]


def _without_oldest(values: list[Any], oldest: list[Any]) -> list[Any]:
    return values[len(oldest) :]
