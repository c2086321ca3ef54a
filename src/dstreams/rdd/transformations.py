"""Transformations of records of any kind."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Self

from dstreams.engine.dividing import Divided, StorePieces
from dstreams.engine.lineage import Stage
from dstreams.engine.operators import Apply, MapPartition
from dstreams.engine.recipes import Cartesian, Coalesced
from dstreams.pipeline import steps
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.rdd import primitives
from dstreams.rdd.persistence import Persistence
from dstreams.rdd.primitives import checked_count, checked_function
from dstreams.sites import calling_site

PartitionFunction = Callable[[Iterator[Any]], Iterable[Any]]
IndexedFunction = Callable[[int, Iterator[Any]], Iterable[Any]]


class Transformations(Persistence):
    def map(self, f: Callable[[Any], Any], preservesPartitioning: bool = False) -> Self:
        return primitives.step(self, steps.Map, f, preservesPartitioning)

    def flatMap(
        self, f: Callable[[Any], Iterable[Any]], preservesPartitioning: bool = False
    ) -> Self:
        return primitives.step(self, steps.FlatMap, f, preservesPartitioning)

    def filter(self, f: Callable[[Any], object]) -> Self:
        return primitives.step(self, steps.Filter, f, True)

    def keyBy(self, f: Callable[[Any], Any]) -> Self:
        """Pairs of `f(record)` and the record."""
        return primitives.step(self, steps.KeyBy, f, False)

    def mapPartitions(self, f: PartitionFunction, preservesPartitioning: bool = False) -> Self:
        """Call `f` with an iterator over each partition. It returns the new records."""
        function = partial(_without_index, checked_function(f))
        return self.mapPartitionsWithIndex(function, preservesPartitioning)

    def mapPartitionsWithIndex(
        self, f: IndexedFunction, preservesPartitioning: bool = False
    ) -> Self:
        return primitives.then(
            self, MapPartition(checked_function(f), calling_site()), preservesPartitioning
        )

    mapPartitionsWithSplit = mapPartitionsWithIndex

    def glom(self) -> Self:
        """Each partition as one list."""
        return self.mapPartitions(_as_one_list)

    def union(self, other: Self) -> Self:
        return primitives.union(self, [other])

    def __add__(self, other: Self) -> Self:
        return self.union(other)

    def cartesian(self, other: Self) -> Self:
        return primitives.derive(self, Cartesian(primitives.frozen(self), primitives.frozen(other)))

    def coalesce(self, numPartitions: int, shuffle: bool = False) -> Self:
        """Join neighbouring partitions. With `shuffle`, spread the records evenly instead."""
        count = checked_count(numPartitions)
        if shuffle:
            stage = Stage(primitives.frozen(self), StorePieces(), is_repeatable=True)
            return primitives.derive(self, Divided(stage, count))
        return primitives.derive(self, Coalesced(primitives.frozen(self), count))

    def repartition(self, numPartitions: int) -> Self:
        return self.coalesce(numPartitions, shuffle=True)

    def zip(self, other: Self) -> Self:
        """Pair the records of two RDDs whose partitions match in number and length."""
        if self.getNumPartitions() != other.getNumPartitions():
            raise ValueError(
                f"zip needs as many partitions on each side, not {self.getNumPartitions()} and "
                f"{other.getNumPartitions()}. Join on zipWithIndex() instead."
            )
        return primitives.then(self, Apply(_zip_flows, calling_site()), others=[other])

    def zipWithIndex(self) -> Self:
        """Pair each record with its position. Runs a job, to count the partitions."""
        counts = primitives.summaries(self, Flow.count, range(self.getNumPartitions() - 1))
        starts = list(itertools.accumulate(counts, initial=0))
        return self.mapPartitionsWithIndex(partial(_numbered, starts, 1))

    def zipWithUniqueId(self) -> Self:
        """Pair each record with a number that no other has. The numbers may have gaps."""
        count = self.getNumPartitions()
        return self.mapPartitionsWithIndex(partial(_numbered, range(count), count))


def _without_index(function: PartitionFunction, index: int, rows: Iterator[Any]) -> Iterable[Any]:
    return function(rows)


def _as_one_list(rows: Iterator[Any]) -> list[list[Any]]:
    return [list(rows)]


def _zip_flows(index: int, left: Flow, right: Flow) -> Chunks:
    return Flow.of_rows(zip(left.rows(), right.rows(), strict=True)).chunks()


def _numbered(starts: Any, step: int, index: int, rows: Iterator[Any]) -> Iterable[Any]:
    return zip(rows, itertools.count(starts[index], step))
