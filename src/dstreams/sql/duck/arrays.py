"""Python values to Arrow and back, a column at a time. A value that does not fit is an error."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import accumulate, chain, pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from dstreams.sql import types as t
from dstreams.sql.display import as_text
from dstreams.sql.duck.schemas import arrow_type, types_in
from dstreams.sql.records import joined, to_columns
from dstreams.sql.row import Row, named_row

# Besides values of the type itself.
_ALSO_TAKES: dict[type, tuple[type, ...]] = {
    t.ByteType: (t.LongType,),
    t.ShortType: (t.LongType,),
    t.IntegerType: (t.LongType,),
    t.FloatType: (t.DoubleType, t.LongType),
    t.DoubleType: (t.LongType,),
    t.DecimalType: (t.LongType,),
    t.TimestampNTZType: (t.TimestampType,),
    t.ArrayType: (t.StructType,),
    t.StructType: (t.MapType, t.ArrayType),
    t.StringType: (
        t.BooleanType,
        t.LongType,
        t.DoubleType,
        t.DecimalType,
        t.DateType,
        t.TimestampType,
    ),
}


def to_table(columns: Sequence[list[Any]], schema: t.StructType) -> Any:
    if not len(schema):
        raise ValueError("A DataFrame needs at least one column, and the rows have no fields.")
    return pa.Table.from_arrays(_fields(columns, schema, ""), schema=pa.schema(arrow_type(schema)))


def _fields(columns: Sequence[list[Any]], schema: t.StructType, prefix: str) -> list[Any]:
    arrays = []
    for values, field in zip(columns, schema, strict=True):
        arrays.append(to_array(values, field.dataType, prefix + field.name))
        if arrays[-1].null_count and not field.nullable:
            raise ValueError(f"Column {prefix + field.name!r} is not nullable, and has a None.")
    return arrays


def to_array(values: list[Any], kind: t.DataType, column: str) -> Any:
    found = types_in(values, column)
    subject = f"Column {column!r} is {kind.simpleString()}"
    for given, cls in found.items():
        if not isinstance(given, (type(kind), *_ALSO_TAKES.get(type(kind), ()))):
            example = next(value for value in values if type(value) is cls)
            raise TypeError(f"{subject}, and cannot hold the {cls.__name__} {example!r:.100}.")
    if isinstance(kind, t.StructType | t.ArrayType | t.MapType):
        return _nested(values, kind, column)
    try:
        if isinstance(kind, t.StringType) and found.keys() - {kind}:
            values = [None if value is None else as_text(value) for value in values]
        elif isinstance(kind, t.TimestampType | t.TimestampNTZType):
            values = [value and _instant(value, kind) for value in values]
        array = pa.array(values, arrow_type(kind))
        if isinstance(kind, t.FloatType):
            with np.errstate(over="raise"):
                np.array(values, np.float64).astype(np.float32)
    except (ArithmeticError, ValueError, pa.ArrowException) as error:
        raise ValueError(f"{subject}, and a value does not fit: {error}") from None
    return array


def _instant(value: datetime, kind: t.DataType) -> datetime:
    if getattr(value, "nanosecond", 0):
        raise ValueError(f"{value} is finer than a microsecond")
    if isinstance(kind, t.TimestampType):
        # A naive datetime is local time. pandas' own method would refuse it.
        return datetime.combine(value.date(), value.timetz()).astimezone(UTC)
    if value.tzinfo:
        raise ValueError(f"{value} has a time zone")
    return value


def _nested(values: list[Any], kind: t.StructType | t.ArrayType | t.MapType, column: str) -> Any:
    present = [value for value in values if value is not None]
    if isinstance(kind, t.StructType):
        fields = _fields(joined(to_columns(present), kind.names, "places"), kind, column + ".")
        array = pa.StructArray.from_arrays(fields, type=arrow_type(kind))
    else:
        offsets = pa.array(accumulate(map(len, present), initial=0), pa.int32())
        items = list(chain.from_iterable(present))
        if isinstance(kind, t.ArrayType):
            array = pa.ListArray.from_arrays(offsets, to_array(items, kind.elementType, column))
        elif None in items:
            raise ValueError(f"Column {column!r} has a map with the key None.")
        else:
            mapped = list(chain.from_iterable(map(dict.values, present)))
            parts = to_array(items, kind.keyType, column), to_array(mapped, kind.valueType, column)
            array = pa.MapArray.from_arrays(offsets, *parts)
    if len(present) == len(values):
        return array
    places = iter(range(len(present)))
    return array.take(pa.array([None if v is None else next(places) for v in values], pa.int64()))


def to_rows(table: Any, zone: tzinfo | None = None, to_show: bool = False) -> list[Row]:
    """Timestamps come out naive, in `zone` or else in local time."""
    columns = [to_values(column, zone, to_show) for column in table.columns]
    return list(map(named_row, repeat(tuple(table.column_names)), zip(*columns, strict=True)))


def to_values(array: Any, zone: tzinfo | None = None, to_show: bool = False) -> list[Any]:
    if isinstance(array, pa.ChunkedArray):
        return list(chain.from_iterable(to_values(c, zone, to_show) for c in array.chunks))
    kind = array.type
    if array.null_count and pa.types.is_nested(kind):
        present = iter(to_values(array.drop_null(), zone, to_show))
        return [next(present) if valid else None for valid in array.is_valid().to_pylist()]
    if pa.types.is_struct(kind):
        return to_rows(pa.Table.from_struct_array(array), zone, to_show)
    if pa.types.is_map(kind):
        return _split(array, to_values(array.values, zone, to_show), dict)
    if pa.types.is_list(kind):
        return _split(array, to_values(array.values, zone, to_show), list)
    if pa.types.is_timestamp(kind) and kind.tz:
        instants = array.cast(pa.timestamp("us")).to_pylist()
        return [i and i.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None) for i in instants]
    if to_show and pa.types.is_float32(kind):
        array = array.cast(pa.string()).cast(pa.float64())  # 0.1, not 0.10000000149011612.
    values: list[Any] = array.to_pylist()
    return values


def _split(array: Any, items: list[Any], build: Callable[[list[Any]], Any]) -> list[Any]:
    offsets = array.offsets.to_pylist()
    return [build(items[start:end]) for start, end in pairwise(offsets)]


def to_pandas(table: Any, zone: tzinfo | None) -> Any:
    import pandas as pd

    def series(column: Any) -> Any:
        if pa.types.is_timestamp(column.type):
            return pd.Series(to_values(column, zone), dtype="datetime64[us]")
        if pa.types.is_nested(column.type):
            return pd.Series(to_values(column, zone), dtype=object)
        converted = column.to_pandas()
        if column.type == pa.int64() and column.null_count and converted.abs().max() >= 2**53:
            return pd.Series(column.to_pylist(), dtype="Int64")  # Floats would round these.
        return converted

    frame = pd.DataFrame(dict(enumerate(map(series, table.columns))))
    return frame.set_axis(table.column_names, axis=1)
