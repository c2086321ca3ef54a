"""Builds the nodes of the windows that merge each key's values."""

from collections.abc import Callable, Sequence
from typing import Any

from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner
from dstreams.operators.keyed.updating import SlideWindow
from dstreams.operators.stateful import Tables
from dstreams.operators.stateless import each, partitions_or_default
from dstreams.operators.windows.panes import MergingWindow, SubtractingWindow, checked_span
from dstreams.rdd.context import SparkContext
from dstreams.rdd.pairs import Binary
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.rdd import RDD
from dstreams.streaming.graph import StreamNode


def reduced_window(
    context: SparkContext,
    parent: StreamNode,
    add: Binary,
    subtract: Binary | None,
    span: tuple[Duration, Duration | None],
    partitions: int | None,
    keep: Callable[[tuple[Any, Any]], object] | None,
    name: str | None,
) -> StreamNode:
    """`span` is the window's length and slide."""
    checked_span(parent, *span)
    if subtract is not None and not callable(subtract):
        raise TypeError(
            f"invFunc is {subtract!r}. Without an inverse, pass None: "
            "reduceByKeyAndWindow(func, None, windowDuration, slideDuration)."
        )
    count = partitions_or_default(context, partitions)

    def merge(rdds: Sequence[RDD]) -> RDD:
        return context.union(rdds).reduceByKey(add, count)

    panes = each(parent, RDD.reduceByKey, checked_function(add), count)
    if subtract is None:
        return MergingWindow(merge, panes, *span, name)
    rule = SlideWindow(add, subtract, keep and checked_function(keep))
    totals = SubtractingWindow(rule, Tables(Partitioner(count)), merge, panes, *span, name)
    return each(totals, RDD.filter, keep) if keep and not totals.is_long else totals
