"""Aggregates of frames, each as partial results that merge in the same way at every level."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import polars as pl

Kind = Literal["count", "sum", "min", "max", "mean", "first", "last", "fold"]
# A column's name, an expression over one row of a frame, or a function of a record.
Column = str | pl.Expr | Callable[[Any], Any]
# Given a column of partial results, and the last column of the same aggregate.
Merge = Callable[[pl.Expr, pl.Expr], pl.Expr]

# The event time of each row, where it decides which is the first and the last.
TIME = "dstreams.time"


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
        values = pl.col(self.column) if isinstance(self.column, str) else self.column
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

    def _total(self, values: pl.Expr, dtype: pl.DataType) -> Partial:
        if dtype.is_float():
            return Partial(values.cast(pl.Float64).sum(), _sum)
        if isinstance(dtype, pl.Decimal):
            return Partial(values.cast(pl.Decimal(38, dtype.scale)).sum(), _sum)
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
