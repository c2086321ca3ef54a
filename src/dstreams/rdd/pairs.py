"""Transformations of (key, value) pairs."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter
from typing import Any, Self

from dstreams.engine.grouping import CombineFully, CombinePartly, Group, Groups
from dstreams.engine.hashing import Partitioner, portable_hash
from dstreams.pipeline import steps
from dstreams.pipeline.steps import Combiner
from dstreams.rdd import primitives
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.result_iterable import ResultIterable
from dstreams.rdd.transformations import Transformations
from dstreams.sites import calling_site

Unary = Callable[[Any], Any]
Binary = Callable[[Any, Any], Any]
KeyHash = Callable[[Any], int]

_IMMUTABLE = {int, float, complex, bool, str, bytes, type(None)}


class Pairs(Transformations):
    def keys(self) -> Self:
        return self.map(itemgetter(0))

    def values(self) -> Self:
        return self.map(itemgetter(1))

    def mapValues(self, f: Unary) -> Self:
        return primitives.step(self, steps.MapValues, f, True)

    def flatMapValues(self, f: Callable[[Any], Iterable[Any]]) -> Self:
        return primitives.step(self, steps.FlatMapValues, f, True)

    def partitionBy(
        self, numPartitions: int | None, partitionFunc: KeyHash = portable_hash
    ) -> Self:
        """Put each pair in partition `partitionFunc(key) % numPartitions`."""
        return primitives.partitioned(
            self, Partitioner(primitives.partition_count(self, numPartitions), partitionFunc)
        )

    def reduceByKey(
        self, func: Binary, numPartitions: int | None = None, partitionFunc: KeyHash = portable_hash
    ) -> Self:
        """Merge the values of each key with an associative function."""
        return self._combine(None, func, func, numPartitions, partitionFunc)

    def combineByKey(
        self,
        createCombiner: Unary,
        mergeValue: Binary,
        mergeCombiners: Binary,
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> Self:
        """Fold each key's values within a partition, then merge the folds across partitions."""
        create = checked_function(createCombiner)
        return self._combine(create, mergeValue, mergeCombiners, numPartitions, partitionFunc)

    def aggregateByKey(
        self,
        zeroValue: Any,
        seqFunc: Binary,
        combFunc: Binary,
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> Self:
        """Like `combineByKey`, with each fold starting from a copy of `zeroValue`."""
        parts = zeroValue if type(zeroValue) is tuple else [zeroValue]
        if _IMMUTABLE.issuperset(map(type, parts)):
            create = partial(checked_function(seqFunc), zeroValue)
        else:
            create = partial(_fold_into_copy, seqFunc, zeroValue)
        return self._combine(create, seqFunc, combFunc, numPartitions, partitionFunc)

    def foldByKey(
        self,
        zeroValue: Any,
        func: Binary,
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
    ) -> Self:
        return self.aggregateByKey(zeroValue, func, func, numPartitions, partitionFunc)

    def groupByKey(
        self, numPartitions: int | None = None, partitionFunc: KeyHash = portable_hash
    ) -> Self:
        """Pairs of each key and its values, in input order."""
        placed = self.partitionBy(numPartitions, partitionFunc)
        return primitives.then(placed, Group(_as_iterables, calling_site()), keeps_keys=True)

    def groupBy(
        self, f: Unary, numPartitions: int | None = None, partitionFunc: KeyHash = portable_hash
    ) -> Self:
        return self.keyBy(f).groupByKey(numPartitions, partitionFunc)

    def distinct(self, numPartitions: int | None = None) -> Self:
        return self.map(as_key).reduceByKey(keep_first, numPartitions).keys()

    def _combine(
        self, create: Unary | None, add: Binary, merge: Binary, count: int | None, hash: KeyHash
    ) -> Self:
        site = calling_site()
        partitioner = Partitioner(primitives.partition_count(self, count), hash)
        partly = self
        if create or self.partitioner != partitioner:
            combiner = Combiner(create, checked_function(add), site)
            partly = primitives.then(self, CombinePartly(combiner), keeps_keys=True)
        merger = CombineFully(Combiner(None, checked_function(merge), site))
        return primitives.then(primitives.partitioned(partly, partitioner), merger, keeps_keys=True)


def as_key(record: Any) -> tuple[Any, None]:
    return record, None


def keep_first(first: Any, second: Any) -> Any:
    return first


def _fold_into_copy(fold: Binary, zero: Any, value: Any) -> Any:
    is_empty = type(zero) in (list, set, dict) and not zero
    return fold(zero.copy() if is_empty else copy.deepcopy(zero), value)


def _as_iterables(groups: Groups) -> Iterable[Any]:
    return zip(groups, map(ResultIterable, groups.values()), strict=True)
