"""Window functions: where a row stands in its partition, and the values of the rows near it."""

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.functions.strings import label, or_default
from dstreams.sql.nested import mismatch
from dstreams.sql.table import window_function


@window_function("row_number", py="")
def row_number(context: Context) -> Typed:
    return Typed((context.rows.place + 1).cast(pl.Int32), t.INT)


@window_function("rank", py="")
def rank(context: Context) -> Typed:
    return Typed((context.rows.peers_start + 1).cast(pl.Int32), t.INT, name="RANK()")


@window_function("dense_rank", py="")
def dense_rank(context: Context) -> Typed:
    return Typed((context.rows.peer_group + 1).cast(pl.Int32), t.INT, name="DENSE_RANK()")


@window_function("percent_rank", py="")
def percent_rank(context: Context) -> Typed:
    share = context.rows.peers_start / (context.rows.size - 1).clip(1)
    return Typed(share, t.DOUBLE, name="PERCENT_RANK()")


@window_function("cume_dist", py="")
def cume_dist(context: Context) -> Typed:
    return Typed(context.rows.peers_end / context.rows.size, t.DOUBLE)


def _positive(context: Context, number: Typed) -> int:
    if (context.value_of(number) or 0) < 1:
        raise mismatch(context, "a positive number", number)
    return int(number.value)


@window_function("ntile", py="n:lit", takes=[t.INT])
def ntile(context: Context, tiles: Typed | None = None) -> Typed:
    tiles, rows = or_default(context, tiles, 1), context.rows
    count = _positive(context, tiles)
    # The first tiles have one row more.
    least, larger = rows.size // count, rows.size % count
    tile = pl.max_horizontal(rows.place // (least + 1), (rows.place - larger) // least)
    return Typed((tile + 1).cast(pl.Int32), t.INT, name=label(context, tiles))


def _is_set(context: Context, flag: Typed | None) -> bool:
    return flag is not None and bool(context.value_of(flag))


def _present(context: Context, value: pl.Expr, place: pl.Expr, number: int) -> pl.Expr:
    """The place of a value that is not null: 0 is the first from `place` on, and -1 the one before.

    It may be outside the partition, and is null if there is none.
    """
    rows, is_there = context.rows, value.is_not_null()
    before = context.once(is_there.cum_sum().cast(pl.Int64) - is_there)
    index = rows.at(before, place) + number
    index = pl.when(index >= 0).then(index)
    return is_there.arg_true().gather(index, null_on_oob=True).cast(pl.Int64) - rows.offset


@window_function("lag", "lead", py="col, offset:lit=1, default:lit=None", takes=[None, t.INT])
def lag(
    context: Context,
    value: Typed,
    offset: Typed | None = None,
    default: Typed | None = None,
    skips_nulls: Typed | None = None,
) -> Typed:
    offset, rows, column = or_default(context, offset, 1), context.rows, context.once(value.expr)
    default = context.coerce(default or context.constant(None, t.VOID, "NULL"), value.type)
    distance = (context.value_of(offset) or 0) * (-1 if context.function == "lag" else 1)
    place = rows.place + distance
    if _is_set(context, skips_nulls) and distance:
        is_ahead = distance > 0
        start = rows.place + 1 if is_ahead else rows.place
        place = context.once(_present(context, column, start, distance - is_ahead))
    is_inside = (place >= 0) & (place < rows.size)
    found = pl.when(is_inside).then(rows.at(column, place)).otherwise(default.expr)
    return Typed(
        found, value.type, name=label(context, value, offset, default), nullable=default.nullable
    )


@window_function("nth_value", py="col, offset:lit, ignoreNulls:lit=False", takes=[None, t.INT])
def nth_value(
    context: Context, value: Typed, number: Typed, skips_nulls: Typed | None = None
) -> Typed:
    rows, column, index = context.rows, context.once(value.expr), _positive(context, number) - 1
    place, name = rows.frame_start + index, label(context, value, number)
    if _is_set(context, skips_nulls):
        place = context.once(_present(context, column, rows.frame_start, index))
        name += " ignore nulls"
    return Typed(
        rows.at(column, pl.when(place < rows.frame_end).then(place)), value.type, True, name
    )
