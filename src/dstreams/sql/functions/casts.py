"""Conversions between types."""

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.values import polars_type

WIDENING: list[t.DataType] = [t.VOID, t.BYTE, t.SHORT, t.INT, t.LONG, t.DOUBLE]


def cast(context: Context, value: Typed, kind: t.DataType) -> Typed:
    wider = WIDENING[WIDENING.index(value.type) :] if value.type in WIDENING else []
    if value.type != t.VOID and kind not in wider:
        raise not_in_dstreams(f"a cast from {value.type.simpleString()} to {kind.simpleString()}")
    return Typed(value.expr.cast(polars_type(kind)), kind)
