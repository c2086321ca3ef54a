"""Aggregates for frame streams. Each takes a column's name, or an expression over one row.

A result equals what Polars' `group_by` would give over all the rows so far.
"""

import polars as pl

from dstreams.state.aggregates import Aggregate

__all__ = ["count", "first", "last", "max", "mean", "min", "sum"]


def count(column: str | pl.Expr | None = None) -> Aggregate:
    """The number of rows, or of those in which `column` is not null."""
    return Aggregate("count", column)


def sum(column: str | pl.Expr) -> Aggregate:
    """An integer sum is Int64, and Int128 in a batch that needs it. It never wraps."""
    return Aggregate("sum", column)


def min(column: str | pl.Expr) -> Aggregate:
    return Aggregate("min", column)


def max(column: str | pl.Expr) -> Aggregate:
    return Aggregate("max", column)


def mean(column: str | pl.Expr) -> Aggregate:
    return Aggregate("mean", column)


def first(column: str | pl.Expr) -> Aggregate:
    """The value in the key's first row, in input order, even if it is null."""
    return Aggregate("first", column)


def last(column: str | pl.Expr) -> Aggregate:
    """The value in the key's latest row, in input order, even if it is null."""
    return Aggregate("last", column)
