"""Aggregates of frames, each as partial results that merge in the same way at every level."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import polars as pl

from dstreams.frames.plans import is_row_wise

Kind = Literal["count", "sum", "min", "max", "mean", "first", "last", "fold"]
# A column's name, an expression over one row of a frame, or a function of a record.
Column = str | pl.Expr | Callable[[Any], Any]
# Given a column of partial results, and the last column of the same aggregate.
Merge = Callable[[pl.Expr, pl.Expr], pl.Expr]

# The event time of each row, where it decides which is the first and the last.
TIME = "dstreams.time"

# What to use for an expression that looks across rows, by the method that does so.
_INSTEAD = {
    "filter": "To leave rows out, aggregate pl.when(condition).then(value), whose nulls are "
    "skipped. For first and last, filter the rows with mapFrames.",
    "drop_nulls": "Nulls are skipped anyway, except by first and last: for those, filter the rows "
    "with mapFrames.",
    "unique|n_unique|approx_n_unique": "To count distinct values, use agg.count() with the column "
    "as a further key, or after dropDuplicates.",
    "len|count": "Use agg.count().",
    "sum|min|max|mean|first|last": "Give the column itself to agg.{0}.",
}


class Partial(NamedTuple):
    """`of_rows` reduces a group of rows. `merge` reduces such results."""

    of_rows: pl.Expr
    merge: Merge


class Plan(NamedTuple):
    partials: list[Partial]
    finish: Callable[..., pl.Expr]


@dataclass(frozen=True, eq=False)
class Aggregate:
    """Made by the functions of `dstreams.agg`."""

    kind: Kind
    column: Column | None
    # Of a fold: its zero, and its functions to add a record and to merge two results.
    folding: tuple[Any, ...] = ()

    def __str__(self) -> str:
        names = [self.column] if isinstance(self.column, str) else []
        if isinstance(self.column, pl.Expr):
            names = self.column.meta.root_names()
        return f"{self.kind}({', '.join(names)})"

    def plan(self, schema: pl.Schema, is_timed: bool) -> Plan:
        if self.folding or not isinstance(self.column, str | pl.Expr | None):
            raise TypeError(
                f"On frames, agg.{self.kind} cannot call a Python function. Use a column or a "
                "Polars expression, or aggregate the stream's rows()."
            )
        if self.column is None:
            return Plan([Partial(pl.len().cast(pl.Int64), _sum)], _only)
        column = self.column
        values = pl.col(column) if isinstance(column, str) else self._of_each_row(column, schema)
        (dtype,) = pl.LazyFrame(schema=schema).select(values).collect_schema().dtypes()
        count = Partial(values.count().cast(pl.Int64), _sum)
        match self.kind:
            case "count":
                return Plan([count], _only)
            case "sum":
                return Plan([self._total(values, dtype)], _only)
            case "mean":
                return Plan([self._total(values, dtype), count], _mean)
            case "first" | "last" if is_timed:
                pick, time = _earliest if self.kind == "first" else _latest, pl.col(TIME)
                return Plan([Partial(pick(one, time), pick) for one in (values, time)], _only)
            case kind:
                return Plan([Partial(getattr(values, kind)(), partial(_by_method, kind))], _only)

    def _of_each_row(self, expression: pl.Expr, schema: pl.Schema) -> pl.Expr:
        if len(pl.LazyFrame(schema=schema).select(expression).collect_schema()) != 1:
            raise ValueError(f"agg.{self.kind} takes one column, unlike {expression}.")
        names = expression.meta.root_names()
        # With only its own columns, so that no other decides how it is judged.
        is_named = names and not expression.meta.has_multiple_outputs()
        used = pl.Schema({name: schema[name] for name in names}) if is_named else schema
        if not is_row_wise(lambda rows: rows.with_columns(expression.alias(TIME)), used):
            raise ValueError(
                f"agg.{self.kind} takes an expression over one row, but {expression} depends on "
                f"other rows, so its result would depend on how batches are cut. "
                f"{_instead_of(expression)}"
            )
        if names:
            return expression
        # In a group, a literal is one value, however many rows there are.
        return pl.when(pl.int_range(pl.len()) >= 0).then(expression)

    def _total(self, values: pl.Expr, dtype: pl.DataType) -> Partial:
        if dtype.is_float():
            return Partial(values.cast(pl.Float64).sum(), _sum)
        if isinstance(dtype, pl.Decimal):
            add = partial(_decimal_sum, pl.Decimal(38, dtype.scale))
            return Partial(add(values), add)
        if dtype == pl.Boolean or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
            # Polars' sums wrap. Wrapping 128 bits would take 2**63 rows.
            return Partial(values.cast(pl.Int128).sum(), _sum)
        raise TypeError(
            f"agg.{self.kind} cannot add {self.column}, of type {dtype}. "
            "Cast it to a float, a decimal or an integer of up to 64 bits."
        )


def check_aggregates(other_columns: list[str], aggregates: Mapping[str, Aggregate]) -> None:
    if not aggregates or not all(isinstance(one, Aggregate) for one in aggregates.values()):
        raise TypeError(
            "Name each aggregate, and take it from dstreams.agg: by=['page'], views=agg.count()."
        )
    if len(set(columns := [*other_columns, *aggregates])) < len(columns):
        raise ValueError(f"The columns {columns} repeat a name. Rename one.")


def in_stored_order(aggregates: Mapping[str, Aggregate]) -> list[tuple[str, Aggregate]]:
    """Sorted, so that the stored values mean the same when the user reorders the aggregates."""
    return sorted(aggregates.items(), key=lambda named: (str(named[1]), named[0]))


def describe(aggregates: Mapping[str, Aggregate]) -> str:
    in_order = in_stored_order(aggregates)
    # Only their names tell apart two expressions of the same columns.
    texts = [str(aggregate) for _, aggregate in in_order]
    return ", ".join(f"{n}={a}" if texts.count(str(a)) > 1 else str(a) for n, a in in_order)


def _instead_of(expression: pl.Expr) -> str:
    for methods, advice in _INSTEAD.items():
        if found := re.search(rf"(?:^|[.(])({methods})\(", str(expression)):
            return advice.format(found[1])
    return "Compute it within each batch with mapFrames, or across batches with mapWithState."


def _decimal_sum(dtype: pl.Decimal, values: pl.Expr, *_: pl.Expr) -> pl.Expr:
    # Polars' sum may wrap. The cast of the rough sum fails if it has too many digits.
    fits = values.cast(pl.Float64).sum().cast(dtype).is_not_null()
    return pl.when(fits).then(values.cast(dtype).sum())


def _by_method(method: str, results: pl.Expr, _: pl.Expr) -> pl.Expr:
    merged: pl.Expr = getattr(results, method)()
    return merged


_sum = partial(_by_method, "sum")


def _earliest(values: pl.Expr, times: pl.Expr) -> pl.Expr:
    return values.filter(times == times.min()).first()


def _latest(values: pl.Expr, times: pl.Expr) -> pl.Expr:
    return values.filter(times == times.max()).last()


def _only(result: pl.Expr, *_: pl.Expr) -> pl.Expr:
    return result


def _mean(total: pl.Expr, count: pl.Expr) -> pl.Expr:
    return pl.when(count > 0).then(total.cast(pl.Float64) / count)
