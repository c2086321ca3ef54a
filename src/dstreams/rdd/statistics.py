"""Actions on RDDs of numbers."""

import bisect
import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from dstreams.pipeline.flow import Flow, Portion
from dstreams.rdd import primitives
from dstreams.rdd.primitives import AnyRDD
from dstreams.rdd.stat_counter import StatCounter


def stats(rdd: AnyRDD) -> StatCounter:
    return functools.reduce(
        StatCounter.mergeStats, primitives.summaries(rdd, _stats), StatCounter()
    )


def histogram(rdd: AnyRDD, buckets: int | Sequence[Any]) -> tuple[Sequence[Any], list[int]]:
    edges = _even_edges(rdd, buckets) if isinstance(buckets, int) else _checked_edges(buckets)
    counts = sum(primitives.summaries(rdd, partial(_count_by_bucket, edges)), Counter[int]())
    return edges, [counts[bucket] for bucket in range(1, len(edges))]


def _even_edges(rdd: AnyRDD, count: int) -> list[Any]:
    if count < 1:
        raise ValueError(f"histogram needs 1 or more buckets, not {count}.")
    extremes = [value for found in primitives.summaries(rdd, _extremes) for value in found]
    if not extremes:
        raise ValueError("histogram has no values to choose buckets from. Give their edges.")
    low, high = min(extremes), max(extremes)
    if low == high or count == 1:
        return [low, high]
    try:
        width = (high - low) / count
    except TypeError:
        raise TypeError("Only numbers have even buckets. Give histogram the edges.") from None
    if math.isinf(width):
        raise ValueError("Infinite values have no even buckets. Give histogram the edges.")
    if int(width) * count == high - low:
        width = int(width)
    return [*(low + i * width for i in range(count)), high]


def _checked_edges(edges: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(edges, list | tuple):
        raise TypeError(f"histogram needs a number of buckets or a list of edges, not {edges!r}.")
    if len(edges) < 2 or None in edges or not all(a < b for a, b in pairwise(edges)):
        raise ValueError(f"histogram needs two or more edges, each above the last, not {edges}.")
    return edges


def _stats(flow: Flow) -> StatCounter:
    return StatCounter(flow.rows())


def _comparable(flow: Flow) -> Iterator[list[Any]]:
    for values in flow.portions(Portion(count=4096)):
        if kept := [value for value in values if value is not None and value == value]:
            yield kept


def _extremes(flow: Flow) -> list[Any]:
    found = [pick(values) for values in _comparable(flow) for pick in (min, max)]
    return found and [min(found), max(found)]


def _count_by_bucket(edges: Sequence[Any], flow: Flow) -> Counter[int]:
    """Buckets are numbered from 1. Values outside the edges fall before or after them."""
    counts: Counter[int] = Counter()
    for values in _comparable(flow):
        counts.update(map(partial(bisect.bisect_right, edges), values))
        counts[len(edges) - 1] += values.count(edges[-1])
    return counts
