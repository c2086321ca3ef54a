"""Actions: they run a job, and bring its result to the driver."""

import builtins
import copy
import functools
import heapq
import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, chain, islice
from typing import Any

from dstreams.engine.grouping import CombinePartly
from dstreams.engine.operators import Apply
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Link
from dstreams.pipeline.steps import Combiner
from dstreams.rdd import primitives
from dstreams.rdd.pairs import Binary, Unary
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.sampling import Sampling
from dstreams.sites import calling_site


class Actions(Sampling):
    def count(self) -> int:
        total: int = builtins.sum(primitives.summaries(self, Flow.count))
        return total

    def take(self, num: int) -> list[Any]:
        """The first records. Later partitions are computed only if they are needed."""
        taken: list[Any] = []
        start, count = 0, self.getNumPartitions()
        while len(taken) < num and start < count:
            end = builtins.min(count, 4 * start + 1)
            taken += chain(
                *primitives.summaries(self, partial(_head, num - len(taken)), range(start, end))
            )
            start = end
        return taken[:num]

    def first(self) -> Any:
        if records := self.take(1):
            return records[0]
        raise _empty()

    def isEmpty(self) -> bool:
        return not self.take(1)

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Any]:
        """The records, fetched one partition at a time."""
        primitives.frozen(self)
        return chain.from_iterable(
            primitives.collect(self, [i]) for i in range(self.getNumPartitions())
        )

    def collectWithJobGroup(
        self, groupId: str, description: str, interruptOnCancel: bool = False
    ) -> list[Any]:
        self.ctx.setJobGroup(groupId, description, interruptOnCancel)
        return self.collect()

    def takeSample(self, withReplacement: bool, num: int, seed: int | None = None) -> list[Any]:
        """`num` records in random order; without replacement, at most all of them."""
        if num < 0:
            raise ValueError(f"takeSample needs a size of 0 or more, not {num}.")
        starts = list(accumulate(primitives.summaries(self, Flow.count), initial=0))
        positions, chance = range(starts[-1]), random.Random(seed)
        if withReplacement and positions:
            chosen = chance.choices(positions, k=num)
        else:
            chosen = chance.sample(positions, builtins.min(num, len(positions)))
        picked = self.mapPartitionsWithIndex(partial(_at, frozenset(chosen), starts)).collectAsMap()
        return [picked[position] for position in chosen if position in picked]

    def foreach(self, f: Callable[[Any], object]) -> None:
        primitives.summaries(self.map(f), _exhaust)

    def foreachPartition(self, f: Callable[[Iterator[Any]], object]) -> None:
        primitives.summaries(self, partial(_call_on_rows, checked_function(f)))

    def reduce(self, f: Binary) -> Any:
        """Merge all records with an associative function."""
        if partials := list(
            chain(*primitives.summaries(self, partial(_reduce, checked_function(f))))
        ):
            return functools.reduce(f, partials)
        raise _empty()

    def aggregate(self, zeroValue: Any, seqOp: Binary, combOp: Binary) -> Any:
        """Fold each partition from `zeroValue` with `seqOp`, then the folds with `combOp`."""
        partials = primitives.summaries(self, partial(_fold, checked_function(seqOp), zeroValue))
        return functools.reduce(combOp, partials, copy.deepcopy(zeroValue))

    def fold(self, zeroValue: Any, op: Binary) -> Any:
        return self.aggregate(zeroValue, op, op)

    def treeReduce(self, f: Binary, depth: int = 2) -> Any:
        """Like `reduce`, with the workers merging the results of many partitions first."""
        if merged := self._tree(partial(_reduce, checked_function(f)), f, depth):
            return merged[0]
        raise _empty()

    def treeAggregate(self, zeroValue: Any, seqOp: Binary, combOp: Binary, depth: int = 2) -> Any:
        """Like `aggregate`, with the workers merging the results of many partitions first."""
        fold = partial(_listed, partial(_fold, checked_function(seqOp), zeroValue))
        merged = self._tree(fold, checked_function(combOp), depth)
        return merged[0] if merged else zeroValue

    def sum(self) -> Any:
        return builtins.sum(primitives.summaries(self, partial(_of_rows, builtins.sum)))

    def max(self, key: Unary | None = None) -> Any:
        return self._extreme(builtins.max, key)

    def min(self, key: Unary | None = None) -> Any:
        return self._extreme(builtins.min, key)

    def top(self, num: int, key: Unary | None = None) -> list[Any]:
        """The largest records, largest first."""
        return self._best(partial(heapq.nlargest, num, key=key))

    def takeOrdered(self, num: int, key: Unary | None = None) -> list[Any]:
        """The smallest records, smallest first."""
        return self._best(partial(heapq.nsmallest, num, key=key))

    def countByValue(self) -> dict[Any, int]:
        totals: Counter[Any] = Counter()
        for counts in primitives.summaries(self, partial(Flow.count_values, site=calling_site())):
            totals.update(counts)
        return defaultdict(int, totals)

    def countByKey(self) -> dict[Any, int]:
        return self.keys().countByValue()

    def collectAsMap(self) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        for part in primitives.summaries(self, partial(_of_rows, dict)):
            merged.update(part)
        return merged

    def reduceByKeyLocally(self, func: Binary) -> dict[Any, Any]:
        """Like `reduceByKey`, with the result as a dict on the driver."""
        combiner = Combiner(None, checked_function(func), calling_site())
        partials = primitives.then(self, CombinePartly(combiner)).collect()
        table: dict[Any, Any] = {}
        deque(Flow([partials]).combine(Link(combiner), table), maxlen=0)
        return table

    def lookup(self, key: Any) -> list[Any]:
        """The values of a key. With a partitioner, only one partition is read."""
        values = self.filter(partial(_has_key, key)).values()
        return primitives.collect(values, [self.partitioner(key)] if self.partitioner else None)

    def _tree(self, summarise: Callable[[Flow], list[Any]], merge: Binary, depth: int) -> list[Any]:
        """Merge the partitions' summaries, in order, into a list of at most one."""
        if depth < 1:
            raise ValueError(f"The depth of the tree must be 1 or more, not {depth}.")
        level = primitives.then(self, Apply(partial(_as_chunk, summarise), calling_site()))
        count = self.getNumPartitions()
        fan_in = builtins.max(2, math.ceil(count ** (1 / depth)))
        while count > 2 * fan_in:
            count = -(-count // fan_in)
            parents = level.mapPartitionsWithIndex(partial(_keyed_by_parent, fan_in))
            level = parents.reduceByKey(merge, count).values()
        return _reduce(merge, Flow([level.collect()]))

    def _extreme(self, pick: Callable[..., Any], key: Unary | None) -> Any:
        if best := self._best(partial(_pick_if_any, pick, key)):
            return best[0]
        raise _empty()

    def _best(self, select: Callable[[Iterator[Any]], list[Any]]) -> list[Any]:
        return select(chain(*primitives.summaries(self, partial(_of_rows, select))))


def _empty() -> ValueError:
    return ValueError(f"{calling_site().operator}() needs a record. Check isEmpty() first.")


def _of_rows(function: Callable[[Iterator[Any]], Any], flow: Flow) -> Any:
    return function(flow.rows())


def _head(count: int, flow: Flow) -> list[Any]:
    return list(islice(flow.rows(), count))


def _exhaust(flow: Flow) -> None:
    deque(flow.rows(), maxlen=0)


def _call_on_rows(function: Callable[[Iterator[Any]], Any], flow: Flow) -> None:
    result = function(flow.rows())
    # A generator function has done nothing until it is iterated.
    if isinstance(result, Iterator):
        deque(result, maxlen=0)


def _reduce(function: Binary, flow: Flow) -> list[Any]:
    rows = flow.rows()
    return [functools.reduce(function, rows, first) for first in islice(rows, 1)]


def _fold(function: Binary, zero: Any, flow: Flow) -> Any:
    return functools.reduce(function, flow.rows(), zero)


def _listed(summarise: Callable[[Flow], Any], flow: Flow) -> list[Any]:
    return [summarise(flow)]


def _as_chunk(summarise: Callable[[Flow], list[Any]], index: int, flow: Flow) -> list[list[Any]]:
    return [summarise(flow)]


def _keyed_by_parent(fan_in: int, index: int, rows: Iterator[Any]) -> Iterator[Any]:
    return ((index // fan_in, row) for row in rows)


def _at(positions: frozenset[int], starts: list[int], index: int, rows: Iterator[Any]) -> Any:
    return (pair for pair in enumerate(rows, starts[index]) if pair[0] in positions)


def _pick_if_any(pick: Callable[..., Any], key: Unary | None, rows: Iterator[Any]) -> list[Any]:
    return [pick(chain([first], rows), key=key) for first in islice(rows, 1)]


def _has_key(key: Any, pair: Any) -> Any:
    return pair[0] == key
