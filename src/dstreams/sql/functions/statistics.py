"""Aggregates of spread, rank and the number of distinct values."""

import math
from typing import Any

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Aggregation, Context, Part, Typed
from dstreams.sql.errors import not_in_dstreams, type_mismatch
from dstreams.sql.functions.aggregates import gathered
from dstreams.sql.functions.coercion import INTERVALS, TIMES, as_number, is_ordered, wrong_types
from dstreams.sql.functions.kernel_calls import labelled
from dstreams.sql.kernels.series import each, quotient
from dstreams.sql.table import aggregate


def _comoment(x: pl.Expr, y: pl.Expr) -> Part:
    """The count, the two means, and the sum of the products of the distances from them."""

    def merge(states: pl.Expr) -> pl.Expr:
        states = states.filter(states.struct.field("n") > 0)
        n, xs, ys, products = (states.struct.field(name) for name in ("n", "x", "y", "xy"))
        # Measuring from the first value makes equal values give exactly no spread.
        x, y = (v.first() + ((v - v.first()) * n).sum() / n.sum() for v in (xs, ys))
        xy = (products + (xs - x) * (ys - y) * n).sum()
        return pl.struct(n=n.sum(), x=x, y=y, xy=xy)

    n = (x.is_not_null() & y.is_not_null()).cast(pl.Float64)
    return Part(pl.struct(n=n, x=x, y=y, xy=pl.lit(0.0, pl.Float64)), merge, merge)


def _covariance(context: Context, state: pl.Expr) -> pl.Expr:
    count = state.struct.field("n") - (0 if context.function.endswith("_pop") else 1)
    sides = [state.struct.field("xy"), pl.when(count > 0).then(count)]
    return context.batches(quotient, sides, t.DOUBLE)


@aggregate("variance", "var_samp", "var_pop", py="col", takes=[t.DOUBLE])
@aggregate("stddev", "std", "stddev_samp", "stddev_pop", py="col", takes=[t.DOUBLE])
def _spread(context: Context, value: Typed) -> Aggregation:
    def finish(context: Context, state: pl.Expr) -> Typed:
        variance = _covariance(context, state)
        return Typed(variance.sqrt() if "std" in context.function else variance, t.DOUBLE, True)

    return Aggregation([_comoment(value.expr, value.expr)], finish)


@aggregate("covar_samp", "covar_pop", py="col1, col2", takes=[t.DOUBLE, t.DOUBLE])
def _covar(context: Context, x: Typed, y: Typed) -> Aggregation:
    return Aggregation(
        [_comoment(x.expr, y.expr)],
        lambda context, state: Typed(_covariance(context, state), t.DOUBLE, True),
    )


@aggregate("corr", py="col1, col2", takes=[t.DOUBLE, t.DOUBLE])
def _corr(context: Context, first: Typed, second: Typed) -> Aggregation:
    x = pl.when(second.expr.is_not_null()).then(first.expr)
    y = pl.when(first.expr.is_not_null()).then(second.expr)

    def finish(context: Context, *states: pl.Expr) -> Typed:
        xy, xx, yy = (state.struct.field("xy") for state in states)
        spread = pl.when(states[0].struct.field("n") > 1).then((xx * yy).sqrt())
        result = context.batches(quotient, [xy, pl.when(spread != 0).then(spread)], t.DOUBLE)
        return Typed(result, t.DOUBLE, True)

    return Aggregation([_comoment(x, y), _comoment(x, x), _comoment(y, y)], finish)


def _merged_moments(states: pl.Expr) -> pl.Expr:
    """The count, the mean, and the sums of the distances from it to the powers 2 and 3."""
    states = states.filter(states.struct.field("n") > 0)
    n, means, m2, m3 = map(states.struct.field, ("n", "mean", "m2", "m3"))
    mean = means.first() + ((means - means.first()) * n).sum() / n.sum()
    d = means - mean
    return pl.struct(
        n=n.sum(),
        mean=mean,
        m2=(m2 + n * d**2).sum(),
        m3=(m3 + 3 * d * m2 + n * d**3).sum(),
    )


@aggregate("skewness", py="col", takes=[t.DOUBLE])
def _skewness(context: Context, value: Typed) -> Aggregation:
    def finish(context: Context, state: pl.Expr) -> Typed:
        n, m2, m3 = map(state.struct.field, ("n", "m2", "m3"))
        result = n.sqrt() * m3 / (m2**3).sqrt()
        return Typed(pl.when(m2 != 0).then(result), t.DOUBLE, True)

    count, zero = value.expr.is_not_null().cast(pl.Float64), pl.lit(0.0, pl.Float64)
    states = pl.struct(n=count, mean=value.expr, m2=zero, m3=zero)
    return Aggregation([Part(states, _merged_moments, _merged_moments)], finish)


def _fractions(context: Context, given: Typed) -> tuple[list[float], bool]:
    """The percentiles asked for, and whether they were an array."""
    is_array = isinstance(given.type, t.ArrayType)
    value = context.value_of(context.coerce(given, t.ArrayType(t.DOUBLE) if is_array else t.DOUBLE))
    fractions = value if is_array else [value]
    if not fractions or not all(one is not None and 0 <= one <= 1 for one in fractions):
        raise type_mismatch(f"{context.function} needs percentiles from 0 to 1, not {given.name}.")
    return fractions, is_array


def _ranked(value: Typed, picks: list[Any], is_array: bool, name: str) -> Aggregation:
    """Each pick takes the sorted values of a group, and gives one."""

    def finish(context: Context, lists: pl.Expr) -> Typed:
        ordered = context.once(pl.when(lists.list.len() > 0).then(lists.list.sort()))
        results = [pick(ordered, ordered.list.len().cast(pl.Int64)) for pick in picks]
        if not is_array:
            return Typed(results[0], value.type, True)
        array = pl.when(ordered.is_not_null()).then(pl.concat_list(results))
        return Typed(array, t.ArrayType(value.type, False), True)

    return Aggregation([gathered(value.expr)], finish, name)


def _interpolated(fraction: float) -> Any:
    def pick(ordered: pl.Expr, count: pl.Expr) -> pl.Expr:
        place = (count - 1) * fraction
        below, above = place.floor(), place.ceil()
        low, high = (ordered.list.get(end.cast(pl.Int64)) for end in (below, above))
        return pl.when(low == high).then(low).otherwise(low + (place - below) * (high - low))

    return pick


@aggregate("percentile", py="col, percentage:lit, frequency:lit=1")
def _percentile(
    context: Context, value: Typed, at: Typed, frequency: Typed | None = None
) -> Aggregation:
    if frequency is not None and not (frequency.is_constant and frequency.value == 1):
        raise not_in_dstreams("percentile with a frequency")
    fractions, is_array = _fractions(context, at)
    name = labelled("percentile", value, at, "1")
    return _ranked(
        context.coerce(value, t.DOUBLE), list(map(_interpolated, fractions)), is_array, name
    )


@aggregate("median", py="col", takes=[t.DOUBLE])
def _median(context: Context, value: Typed) -> Aggregation:
    return _ranked(value, [_interpolated(0.5)], False, "")


@aggregate("percentile_approx", "approx_percentile", py="col, percentage:lit, accuracy:lit=10000")
def _percentile_approx(
    context: Context, value: Typed, at: Typed, accuracy: Typed | None = None
) -> Aggregation:
    """The exact rank, which is Spark's answer until a group is about as large as the accuracy."""
    accuracy = accuracy or context.constant(10000, t.INT, "10000")
    if not isinstance(accuracy.type, t.IntegralType) or (context.value_of(accuracy) or 0) <= 0:
        raise wrong_types(context, accuracy)
    value = value if isinstance(value.type, (*TIMES, *INTERVALS)) else as_number(context, value)
    fractions, is_array = _fractions(context, at)

    def nearest(fraction: float) -> Any:
        return lambda ordered, count: ordered.list.get(
            ((count * fraction).ceil().cast(pl.Int64) - 1).clip(0)
        )

    name = labelled(context.function, value, at, accuracy)
    return _ranked(value, list(map(nearest, fractions)), is_array, name)


@aggregate("mode", py="col, deterministic:lit=False")
def _mode(context: Context, value: Typed, deterministic: Typed | None = None) -> Aggregation:
    """Of values that are as frequent, the least."""
    if not isinstance(value.type, t.AtomicType):
        raise not_in_dstreams(f"mode of the type {value.type.simpleString()}")
    name = labelled("mode", value)
    if deterministic is not None and context.value_of(deterministic):
        name = f"mode() WITHIN GROUP (ORDER BY {value.name} DESC)"
    return Aggregation(
        [gathered(value.expr)],
        lambda _, lists: Typed(lists.list.eval(pl.element().mode()).list.min(), value.type, True),
        name,
    )


@aggregate("approx_count_distinct", py="col, rsd:lit=None", takes=[None, t.DOUBLE])
def _approx_count_distinct(
    context: Context, value: Typed, error: Typed | None = None
) -> Aggregation:
    from dstreams.sql.kernels import distinct_counts

    deviation = context.value_of(error) if error else 0.05
    if not is_ordered(value.type) or not deviation or not 0.003 <= deviation <= 0.39:
        raise type_mismatch("approx_count_distinct needs no map, and an rsd from 0.003 to 0.39.")
    bits = math.ceil(2 * math.log2(1.106 / deviation))
    marks = context.batches(lambda v: distinct_counts.marks(v, bits), [value.expr], t.INT)

    def finish(context: Context, lists: pl.Expr) -> Typed:
        def counts(groups: pl.Series) -> pl.Series:
            return each(lambda group: distinct_counts.estimate(group, bits), pl.Int64, groups)

        return Typed(context.batches(counts, [lists], t.LONG), t.LONG)

    return Aggregation([gathered(marks, distinct=True)], finish, labelled(context.function, value))
