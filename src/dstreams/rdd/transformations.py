"""Transformations of records of any kind."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from dstreams.engine.dividing import Divided, StorePieces
from dstreams.engine.lineage import Stage
from dstreams.engine.operators import Apply
from dstreams.engine.recipes import Coalesced
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.rdd import primitives
from dstreams.rdd.primitives import AnyRDD, checked_count, checked_function
from dstreams.sites import calling_site

PartitionFunction = Callable[[Iterator[Any]], Iterable[Any]]
IndexedFunction = Callable[[int, Iterator[Any]], Iterable[Any]]


def without_index(function: PartitionFunction) -> IndexedFunction:
    return partial(_without_index, checked_function(function))


def coalesce(rdd: AnyRDD, partitions: int, shuffle: bool) -> AnyRDD:
    count = checked_count(partitions)
    if shuffle:
        stage = Stage(primitives.frozen(rdd), StorePieces(), is_repeatable=True)
        return primitives.derive(rdd, Divided(stage, count))
    return primitives.derive(rdd, Coalesced(primitives.frozen(rdd), count))


def zipped(rdd: AnyRDD, other: AnyRDD) -> AnyRDD:
    if rdd.getNumPartitions() != other.getNumPartitions():
        raise ValueError(
            f"zip needs as many partitions on each side, not {rdd.getNumPartitions()} and "
            f"{other.getNumPartitions()}. Join on zipWithIndex() instead."
        )
    return primitives.then(rdd, Apply(_zip_flows, calling_site()), others=[other])


def with_positions(rdd: AnyRDD) -> AnyRDD:
    counts = primitives.summaries(rdd, Flow.count, range(rdd.getNumPartitions() - 1))
    starts = list(itertools.accumulate(counts, initial=0))
    return rdd.mapPartitionsWithIndex(partial(_numbered, starts, 1))


def with_unique_ids(rdd: AnyRDD) -> AnyRDD:
    count = rdd.getNumPartitions()
    return rdd.mapPartitionsWithIndex(partial(_numbered, range(count), count))


def _without_index(function: PartitionFunction, index: int, rows: Iterator[Any]) -> Iterable[Any]:
    return function(rows)


def as_one_list(rows: Iterator[Any]) -> list[list[Any]]:
    return [list(rows)]


def _zip_flows(index: int, left: Flow, right: Flow) -> Chunks:
    return Flow.of_rows(zip(left.rows(), right.rows(), strict=True)).chunks()


def _numbered(starts: Any, step: int, index: int, rows: Iterator[Any]) -> Iterable[Any]:
    return zip(rows, itertools.count(starts[index], step))
