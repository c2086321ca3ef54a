"""Joins and set operations. A side that is already partitioned the right way is not shuffled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, Self

from dstreams.engine.grouping import Group, Groups
from dstreams.engine.hashing import Partitioner
from dstreams.rdd import primitives
from dstreams.rdd.pairs import Pairs, as_key
from dstreams.rdd.result_iterable import ResultIterable
from dstreams.sites import calling_site

_NO_MATCH = (None,)


class Joins(Pairs):
    def join(self, other: Self, numPartitions: int | None = None) -> Self:
        """`(key, (left, right))` for every two values that share a key."""
        return self._cogroup(partial(_join, False, False), [other], numPartitions)

    def leftOuterJoin(self, other: Self, numPartitions: int | None = None) -> Self:
        return self._cogroup(partial(_join, True, False), [other], numPartitions)

    def rightOuterJoin(self, other: Self, numPartitions: int | None = None) -> Self:
        return self._cogroup(partial(_join, False, True), [other], numPartitions)

    def fullOuterJoin(self, other: Self, numPartitions: int | None = None) -> Self:
        return self._cogroup(partial(_join, True, True), [other], numPartitions)

    def cogroup(self, other: Self, numPartitions: int | None = None) -> Self:
        """Each key, with a tuple of its values in each RDD."""
        return self._cogroup(_side_by_side, [other], numPartitions)

    def groupWith(self, other: Self, *others: Self) -> Self:
        return self._cogroup(_side_by_side, [other, *others], None)

    def subtractByKey(self, other: Self, numPartitions: int | None = None) -> Self:
        return self._cogroup(_only_left, [other], numPartitions)

    def subtract(self, other: Self, numPartitions: int | None = None) -> Self:
        return self.map(as_key).subtractByKey(other.map(as_key), numPartitions).keys()

    def intersection(self, other: Self) -> Self:
        """The distinct records that both RDDs hold."""
        return self.map(as_key)._cogroup(_in_both, [other.map(as_key)], None).keys()

    def _cogroup(
        self, emit: Callable[..., Iterable[Any]], others: Sequence[Self], count: int | None
    ) -> Self:
        site = calling_site()
        if not all(isinstance(other, Joins) for other in others):
            raise TypeError(f"{site.operator} needs an RDD. Make one with sc.parallelize(pairs).")
        partitioner = self.partitioner
        is_shared = all(other.partitioner == partitioner for other in others)
        if not (partitioner and is_shared and count in (None, partitioner.numPartitions)):
            partitioner = Partitioner(primitives.partition_count(self, count, *others))
        first, *rest = (primitives.partitioned(rdd, partitioner) for rdd in (self, *others))
        return primitives.then(first, Group(emit, site), keeps_keys=True, others=rest)


def _join(keep_left: bool, keep_right: bool, left: Groups, right: Groups) -> Iterator[Any]:
    unmatched = _NO_MATCH if keep_left else ()
    for key, values in left.items():
        if matches := right.pop(key, unmatched):
            for value in values:
                for match in matches:
                    yield key, (value, match)
    if keep_right:
        for key, values in right.items():
            for value in values:
                yield key, (None, value)


def _side_by_side(*sides: Groups) -> Iterator[Any]:
    for key in dict.fromkeys(chain(*sides)):
        yield key, tuple([ResultIterable(side.get(key, [])) for side in sides])


def _only_left(left: Groups, right: Groups) -> Iterator[Any]:
    return ((key, value) for key, values in left.items() if key not in right for value in values)


def _in_both(left: Groups, right: Groups) -> Iterator[Any]:
    return ((key, None) for key in left if key in right)
