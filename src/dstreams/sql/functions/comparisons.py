"""Comparisons, tests for null, and three-valued logic."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.expressions import Expression
from dstreams.sql.functions.coercion import comparable, is_ordered, wrong_types
from dstreams.sql.functions.kernel_calls import labelled
from dstreams.sql.table import scalar
from dstreams.sql.values import polars_type, series_of

Compare = Callable[[Any, Any], Any]
_COMPARISONS: dict[str, Compare] = {
    "=": operator.eq, "==": operator.eq, "!=": operator.ne, "<>": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


def compared(context: Context, compare: Compare, left: Typed, right: Typed) -> pl.Expr:
    """For two values of one type. Polars can sort arrays and structs, but has no `<` for them."""
    if isinstance(left.type, t.AtomicType):
        result: pl.Expr = compare(left.expr, right.expr)
        return result
    return context.batches(partial(_by_rank, compare), [left.expr, right.expr], t.BOOLEAN)


def _by_rank(compare: Compare, left: pl.Series, right: pl.Series) -> pl.Series:
    ranks = pl.concat([left, right]).rank("dense")
    result: pl.Series = compare(ranks.head(len(left)), ranks.tail(len(right)))
    return result


def _equatable(context: Context, left: Typed, right: Typed) -> tuple[Typed, Typed]:
    """Outside ANSI mode, a boolean is equal to 1 or 0."""
    if not context.ansi and left.type == t.BOOLEAN and isinstance(right.type, t.NumericType):
        left = context.cast(left, right.type)
    if not context.ansi and right.type == t.BOOLEAN and isinstance(left.type, t.NumericType):
        right = context.cast(right, left.type)
    return comparable(context, left, right)


@scalar(*_COMPARISONS)
def _compare(context: Context, left: Typed, right: Typed) -> Typed:
    compare = _COMPARISONS[context.function]
    is_equality = compare in (operator.eq, operator.ne)
    left, right = (_equatable if is_equality else comparable)(context, left, right)
    name = f"({left.name} {'=' if is_equality else context.function} {right.name})"
    name = f"(NOT {name})" if compare is operator.ne else name
    return Typed(
        compared(context, compare, left, right), t.BOOLEAN, left.nullable or right.nullable, name
    )


@scalar("<=>", own_nulls=True)
@scalar("equal_null", py="col1, col2", own_nulls=True)
def _equal_or_null(context: Context, left: Typed, right: Typed) -> Typed:
    left, right = _equatable(context, left, right)
    both_null = left.expr.is_null() & right.expr.is_null()
    name = f"({left.name} <=> {right.name})" if context.function == "<=>" else ""
    return Typed(
        compared(context, operator.eq, left, right).fill_null(both_null), t.BOOLEAN, False, name
    )


@scalar("between")
def _between(context: Context, value: Typed, low: Typed, high: Typed) -> Typed:
    above = context.call(">=", value, low)
    below = context.where(above.expr.fill_null(True)).call("<=", value, high)
    return Typed(above.expr & below.expr, t.BOOLEAN, above.nullable or below.nullable)


@scalar("in")
def _in(context: Context, value: Typed, *choices: Typed) -> Typed:
    name = f"({value.name} IN {labelled('', *choices)})"
    if not choices:
        nothing = pl.lit(False) if context.ansi else pl.when(value.expr.is_not_null()).then(False)
        return Typed(nothing, t.BOOLEAN, name=name)
    kind = context.common_type([one.type for one in (value, *choices)])
    if not is_ordered(kind):
        raise wrong_types(context, value, *choices)
    kind = t.BOOLEAN if kind == t.VOID else kind
    value, *others = (context.cast(one, kind) for one in (value, *choices))
    if isinstance(kind, t.AtomicType) and all(one.is_constant for one in others):
        members = series_of([one.value for one in others], kind)
        found = value.expr.is_in(pl.lit(members.implode(), pl.List(polars_type(kind))).first())
        found = found | pl.lit(None, pl.Boolean) if members.has_nulls() else found
    else:
        found = pl.any_horizontal(compared(context, operator.eq, value, one) for one in others)
    return Typed(found, t.BOOLEAN, any(one.nullable for one in (value, *others)), name)


@scalar("isnull", "isnotnull", py="col", own_nulls=True)
def _is_null(context: Context, value: Typed) -> Typed:
    if context.function == "isnull":
        return Typed(value.expr.is_null(), t.BOOLEAN, False, f"({value.name} IS NULL)")
    return Typed(value.expr.is_not_null(), t.BOOLEAN, False, f"({value.name} IS NOT NULL)")


@scalar("isnan", py="col", takes=[t.DOUBLE], own_nulls=True)
def _is_nan(context: Context, value: Typed) -> Typed:
    return Typed(value.expr.is_nan().fill_null(False), t.BOOLEAN)


@scalar("not", "!", takes=[t.BOOLEAN])
def _not(context: Context, value: Typed) -> Typed:
    return Typed(~value.expr, t.BOOLEAN, name=f"(NOT {value.name})")


@scalar("and", "or", lazy=True)
def _and_or(context: Context, first: Expression, second: Expression) -> Typed:
    is_and = context.function == "and"
    left = context.coerce(context.compile(first), t.BOOLEAN)
    undecided = context.where(left.expr.ne_missing(not is_and))
    right = undecided.coerce(undecided.compile(second), t.BOOLEAN)
    result = left.expr & right.expr if is_and else left.expr | right.expr
    name = f"({left.name} {context.function.upper()} {right.name})"
    return Typed(result, t.BOOLEAN, left.nullable or right.nullable, name)
