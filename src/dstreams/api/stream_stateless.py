"""Transformations that treat each batch alone, as the RDD method of the same name does."""

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from dstreams.api.stream_base import StreamBase
from dstreams.engine.hashing import portable_hash
from dstreams.pipeline.steps import PairWithOne, counted_once
from dstreams.rdd import primitives
from dstreams.rdd.pairs import Binary, KeyHash, Unary
from dstreams.rdd.primitives import checked_count, checked_function
from dstreams.rdd.rdd import RDD
from dstreams.rdd.transformations import IndexedFunction, PartitionFunction

if TYPE_CHECKING:
    from dstreams.api.dstream import DStream


class Stateless(StreamBase):
    def map(self, f: Unary, preservesPartitioning: bool = False) -> "DStream":
        return self._each(RDD.map, checked_function(f), preservesPartitioning)

    def flatMap(
        self, f: Callable[[Any], Iterable[Any]], preservesPartitioning: bool = False
    ) -> "DStream":
        return self._each(RDD.flatMap, checked_function(f), preservesPartitioning)

    def filter(self, f: Callable[[Any], object]) -> "DStream":
        return self._each(RDD.filter, checked_function(f))

    def mapValues(self, f: Unary) -> "DStream":
        return self._each(RDD.mapValues, checked_function(f))

    def flatMapValues(self, f: Callable[[Any], Iterable[Any]]) -> "DStream":
        return self._each(RDD.flatMapValues, checked_function(f))

    def mapPartitions(self, f: PartitionFunction, preservesPartitioning: bool = False) -> "DStream":
        return self._each(RDD.mapPartitions, checked_function(f), preservesPartitioning)

    def mapPartitionsWithIndex(
        self, f: IndexedFunction, preservesPartitioning: bool = False
    ) -> "DStream":
        return self._each(RDD.mapPartitionsWithIndex, checked_function(f), preservesPartitioning)

    def glom(self) -> "DStream":
        return self._each(RDD.glom)

    def repartition(self, numPartitions: int) -> "DStream":
        return self._each(RDD.repartition, checked_count(numPartitions))

    def partitionBy(self, numPartitions: int, partitionFunc: KeyHash = portable_hash) -> "DStream":
        return self._each(RDD.partitionBy, self._partitions(numPartitions), partitionFunc)

    def count(self) -> "DStream":
        """The number of records in each batch."""
        return self._each(primitives.counts).reduce(operator.add)

    def reduce(self, func: Binary) -> "DStream":
        """Each batch merged into one record, or none if it is empty."""
        return self.map(under_one_key).reduceByKey(func, 1)._each(RDD.values)

    def countByValue(self) -> "DStream":
        return self._each(primitives.step, PairWithOne, counted_once, False).reduceByKey(
            operator.add
        )

    def reduceByKey(self, func: Binary, numPartitions: int | None = None) -> "DStream":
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

    def union(self, other: StreamBase) -> "DStream":
        return self._derive(lambda batch, left, right: left.union(right), [other])

    def cogroup(self, other: StreamBase, numPartitions: int | None = None) -> "DStream":
        return self._joined(RDD.cogroup, other, numPartitions)

    def join(self, other: StreamBase, numPartitions: int | None = None) -> "DStream":
        return self._joined(RDD.join, other, numPartitions)

    def leftOuterJoin(self, other: StreamBase, numPartitions: int | None = None) -> "DStream":
        return self._joined(RDD.leftOuterJoin, other, numPartitions)

    def rightOuterJoin(self, other: StreamBase, numPartitions: int | None = None) -> "DStream":
        return self._joined(RDD.rightOuterJoin, other, numPartitions)

    def fullOuterJoin(self, other: StreamBase, numPartitions: int | None = None) -> "DStream":
        return self._joined(RDD.fullOuterJoin, other, numPartitions)

    def _joined(self, join: Callable[..., RDD], other: StreamBase, count: int | None) -> "DStream":
        partitions = self._partitions(count)
        return self._derive(lambda batch, left, right: join(left, right, partitions), [other])


def under_one_key(record: Any) -> tuple[None, Any]:
    return None, record
