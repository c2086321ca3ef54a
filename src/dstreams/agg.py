"""Aggregates for `runningAggregate` and `windowAggregate`. Each takes a column's name, or else an
expression over one row of a frame, or a function of one record of a DStream.

A result equals what Polars' `group_by` would give over all the rows so far. An expression that
looks across rows is refused.
"""

from collections.abc import Callable
from typing import Any

from dstreams.operators.aggregates.aggregate import Aggregate, Column
from dstreams.rdd.primitives import checked_function

__all__ = ["count", "first", "fold", "last", "max", "mean", "min", "sum"]


def count(column: Column | None = None) -> Aggregate:
    """The number of rows, or of those in which `column` is not null."""
    return Aggregate("count", column)


def sum(column: Column) -> Aggregate:
    """An integer sum is Int64, and Int128 in a batch that needs it. It never wraps."""
    return Aggregate("sum", column)


def min(column: Column) -> Aggregate:
    return Aggregate("min", column)


def max(column: Column) -> Aggregate:
    return Aggregate("max", column)


def mean(column: Column) -> Aggregate:
    return Aggregate("mean", column)


def first(column: Column) -> Aggregate:
    """The value in the key's first row, even if it is null. In a window, first by event time."""
    return Aggregate("first", column)


def last(column: Column) -> Aggregate:
    """The value in the key's last row, even if it is null. In a window, last by event time."""
    return Aggregate("last", column)


def fold(zero: Any, add: Callable[[Any, Any], Any], merge: Callable[[Any, Any], Any]) -> Aggregate:
    """For windows of a DStream: `add(result, record)` from a copy of `zero`, and `merge(a, b)`.

    Both return the new result, and may change their first argument.
    """
    return Aggregate("fold", None, (zero, checked_function(add), checked_function(merge)))
