"""Functions that make structs."""

from collections.abc import Sequence

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import AnalysisException
from dstreams.sql.expressions import Alias, Attribute, Call, Literal
from dstreams.sql.nested import mismatch
from dstreams.sql.table import scalar
from dstreams.sql.values import field_keys


def _struct(context: Context, names: Sequence[str], values: Sequence[Typed]) -> Typed:
    pairs = zip(names, values, strict=True)
    kind = t.StructType([t.StructField(name, value.type, value.nullable) for name, value in pairs])
    if not values:
        return context.constant({}, kind)
    keys = zip(field_keys(kind), values, strict=True)
    return Typed(pl.struct([value.expr.alias(key) for key, value in keys]), kind)


def _field_name(value: Typed, place: int) -> str:
    match value.source:
        case Attribute(name=name) | Alias(names=(name,)) | Call("field", (_, Literal(str(name)))):
            return name
    return f"col{place + 1}"


@scalar("struct", py="*cols", own_nulls=True)
def struct(context: Context, *values: Typed) -> Typed:
    return _struct(context, [_field_name(one, place) for place, one in enumerate(values)], values)


@scalar("named_struct", py="*cols", own_nulls=True)
def named_struct(context: Context, *parts: Typed) -> Typed:
    if len(parts) % 2:
        raise AnalysisException("[WRONG_NUM_ARGS] named_struct needs a value after each name.")
    for name in parts[::2]:
        if not isinstance(context.value_of(name), str):
            raise mismatch(context, "a string as each name", name)
    return _struct(context, [name.value for name in parts[::2]], parts[1::2])
