"""Nodes that make each RDD from their parents' RDDs of the same batch."""

from collections.abc import Callable, Sequence
from typing import Any

from dstreams.rdd.context import SparkContext
from dstreams.rdd.primitives import checked_count
from dstreams.rdd.rdd import RDD
from dstreams.streaming.graph import Derived, StreamNode


def derive(parents: Sequence[StreamNode], function: Callable[..., RDD | None]) -> StreamNode:
    node = Derived(parents, function)
    node.takes_rdds = True
    return node


def each(parent: StreamNode, method: Callable[..., RDD], *arguments: Any) -> StreamNode:
    """Call an RDD method on each batch."""
    return derive([parent], lambda batch, rdd: method(rdd, *arguments))


def partitions_or_default(context: SparkContext, requested: int | None) -> int:
    return context.defaultParallelism if requested is None else checked_count(requested)
