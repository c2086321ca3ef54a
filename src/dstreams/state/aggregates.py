"""Aggregates of frames, each as partial results that merge in the same way at every level."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

Kind = Literal["count", "sum", "min", "max", "mean", "first", "last"]
Merge = Literal["sum", "min", "max", "first", "last"]


class Partial(NamedTuple):
    """`of_rows` reduces a group of rows. The method that `merge` names reduces such results."""

    of_rows: pl.Expr
    merge: Merge


class Plan(NamedTuple):
    partials: list[Partial]
    finish: Callable[..., pl.Expr]


@dataclass(frozen=True, eq=False)
class Aggregate:
    """Made by the functions of `dstreams.agg`."""

    kind: Kind
    column: str | pl.Expr | None

    def __str__(self) -> str:
        column = self.column
        names = (
            [column]
            if isinstance(column, str)
            else []
            if column is None
            else column.meta.root_names()
        )
        return f"{self.kind}({', '.join(names)})"

    def plan(self, schema: pl.Schema) -> Plan:
        if self.column is None:
            return Plan([Partial(pl.len().cast(pl.Int64), "sum")], _only)
        values = pl.col(self.column) if isinstance(self.column, str) else self.column
        (dtype,) = pl.LazyFrame(schema=schema).select(values).collect_schema().dtypes()
        count = Partial(values.count().cast(pl.Int64), "sum")
        match self.kind:
            case "count":
                return Plan([count], _only)
            case "sum":
                return Plan([self._total(values, dtype)], _only)
            case "mean":
                return Plan([self._total(values, dtype), count], _mean)
            case kind:
                return Plan([Partial(getattr(values, kind)(), kind)], _only)

    def _total(self, values: pl.Expr, dtype: pl.DataType) -> Partial:
        if dtype.is_float():
            return Partial(values.cast(pl.Float64).sum(), "sum")
        if isinstance(dtype, pl.Decimal):
            return Partial(values.cast(pl.Decimal(38, dtype.scale)).sum(), "sum")
        if dtype == pl.Boolean or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
            # Polars' sums wrap. Wrapping 128 bits would take 2**63 rows.
            return Partial(values.cast(pl.Int128).sum(), "sum")
        raise TypeError(
            f"agg.{self.kind} cannot add {self.column}, of type {dtype}. "
            "Cast it to a float, a decimal or an integer of up to 64 bits."
        )


def _only(result: pl.Expr) -> pl.Expr:
    return result


def _mean(total: pl.Expr, count: pl.Expr) -> pl.Expr:
    return pl.when(count > 0).then(total.cast(pl.Float64) / count)
