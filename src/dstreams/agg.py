"""Aggregates for `runningAggregate` and `windowAggregate`. Each takes a column's name, or else an
expression over one row of a frame, or a function of one record of a DStream.

A result is that of all the rows so far, however they were cut into batches. An expression that
looks across rows is refused. Nulls are skipped, except by `first` and `last`.
"""

import numbers
from collections.abc import Callable
from typing import Any

from dstreams.operators.aggregates.aggregate import Aggregate, Column
from dstreams.rdd.primitives import checked_function

__all__ = [
    "approxDistinct",
    "collect",
    "count",
    "distinct",
    "first",
    "fold",
    "last",
    "max",
    "mean",
    "min",
    "percentile",
    "stddev",
    "sum",
    "top",
]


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


def stddev(column: Column) -> Aggregate:
    """The standard deviation of a sample. It is null for fewer than two values."""
    return Aggregate("stddev", column)


def distinct(column: Column) -> Aggregate:
    """The exact number of distinct values. Each is kept, and read whenever its key has a row."""
    return Aggregate("distinct", column)


def approxDistinct(column: Column) -> Aggregate:
    """The number of distinct values: exact under 4,096, then with a standard error of 1.6%."""
    return Aggregate("approxDistinct", column)


def percentile(column: Column, share: float) -> Aggregate:
    """The least value that this share of the values do not exceed, as a float within 0.4% of it."""
    if isinstance(share, bool) or not isinstance(share, numbers.Real) or not 0 <= float(share) <= 1:
        raise ValueError(f"The share is {share!r}. Give a number from 0 to 1, such as 0.95.")
    return Aggregate("percentile", column, amount=float(share))


def top(count: int, by: Column, of: Column | None = None) -> Aggregate:
    """A list of the rows with the greatest `by`, greatest first. With `of`, only that of each.

    Of equal rows the earlier come first: in a window by event time, and then in input order.
    """
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
        raise ValueError(f"The count is {count!r}. Give 1 or more first: agg.top(10, by='price').")
    return Aggregate("top", by, amount=int(count), picked=of)


def collect(column: Column) -> Aggregate:
    """A list of the values, in input order. In a window, in order of event time first."""
    return Aggregate("collect", column)


def fold(zero: Any, add: Callable[[Any, Any], Any], merge: Callable[[Any, Any], Any]) -> Aggregate:
    """For windows of a DStream: `add(result, record)` from a copy of `zero`, and `merge(a, b)`.

    Both return the new result, and may change their first argument.
    """
    return Aggregate("fold", None, (zero, checked_function(add), checked_function(merge)))
