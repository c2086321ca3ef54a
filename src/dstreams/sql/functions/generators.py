"""Functions that make several rows of one."""

import math

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import type_mismatch
from dstreams.sql.functions.arrays import zipped
from dstreams.sql.nested import array_type, mismatch
from dstreams.sql.table import generator
from dstreams.sql.values import entry_type, polars_type

_ITEM = pl.element()


def _rows(row: t.StructType) -> t.ArrayType:
    return t.ArrayType(row, containsNull=False)


@generator("explode", py="col")
@generator("explode_outer", py="col", outer=True)
def explode(context: Context, whole: Typed) -> Typed:
    if isinstance(whole.type, t.MapType):
        return Typed(whole.expr, _rows(entry_type(whole.type)))
    if not isinstance(whole.type, t.ArrayType):
        raise mismatch(context, "an array or a map", whole)
    row = t.StructType([t.StructField("col", whole.type.elementType, whole.type.containsNull)])
    return Typed(whole.expr.list.eval(pl.struct(col=_ITEM)), _rows(row))


@generator("posexplode", py="col")
@generator("posexplode_outer", py="col", outer=True)
def posexplode(context: Context, whole: Typed) -> Typed:
    rows = explode(context, whole)
    row = array_type(context, rows).elementType
    assert isinstance(row, t.StructType)
    lists = context.once(rows.expr)
    places = pl.int_ranges(0, lists.list.len(), dtype=pl.Int32)
    columns = [lists.list.eval(_ITEM.struct.field(name)) for name in row.names]
    row = t.StructType([t.StructField("pos", t.INT, nullable=False), *row])
    return Typed(zipped(context, [places, *columns], row), _rows(row))


@generator("inline", py="col")
@generator("inline_outer", py="col", outer=True)
def inline(context: Context, structs: Typed) -> Typed:
    kind = array_type(context, structs)
    if not isinstance(kind.elementType, t.StructType):
        raise mismatch(context, "an array of structs", structs)
    fields = [
        t.StructField(field.name, field.dataType, field.nullable or kind.containsNull)
        for field in kind.elementType
    ]
    return Typed(structs.expr, _rows(t.StructType(fields)))


@generator("stack", py="*cols")
def stack(context: Context, count: Typed, first: Typed, *rest: Typed) -> Typed:
    if count.type != t.INT or (context.value_of(count) or 0) < 1:
        raise mismatch(context, "a positive int first", count)
    values = [first, *rest]
    width = math.ceil(len(values) / count.value)
    fields = []
    for place in range(width):
        kinds = [value.type for value in values[place::width] if value.type != t.VOID] or [t.VOID]
        if len({kind.simpleString() for kind in kinds}) > 1:
            raise type_mismatch(f"The values in column {place} of stack differ in their types.")
        fields.append(t.StructField(f"col{place}", context.common_type(kinds)))
    cells = (value.expr for value in values)
    rows = [
        pl.struct(
            next(cells, pl.lit(None)).cast(polars_type(f.dataType)).alias(f.name) for f in fields
        )
        for _ in range(count.value)
    ]
    return Typed(pl.list(rows), _rows(t.StructType(fields)))
