"""Spark's types: from text, from values, and to and from Arrow's."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dstreams.sql import types as t
from dstreams.sql.errors import ParseException
from dstreams.sql.records import joined, own_names, to_columns

_ARROW = {
    t.NullType(): pa.null(),
    t.StringType(): pa.string(),
    t.BinaryType(): pa.binary(),
    t.BooleanType(): pa.bool_(),
    t.ByteType(): pa.int8(),
    t.ShortType(): pa.int16(),
    t.IntegerType(): pa.int32(),
    t.LongType(): pa.int64(),
    t.FloatType(): pa.float32(),
    t.DoubleType(): pa.float64(),
    t.DateType(): pa.date32(),
    t.TimestampType(): pa.timestamp("us", "UTC"),
    t.TimestampNTZType(): pa.timestamp("us"),
    t.DayTimeIntervalType(): pa.duration("us"),
}
_SPARK = {arrow: spark for spark, arrow in _ARROW.items()}
_BY_NAME = {
    **{kind.simpleString(): kind for kind in _ARROW},
    **dict.fromkeys(["text", "varchar", "char"], t.StringType()),
    "timestamptz": t.TimestampType(),
    "timestampltz": t.TimestampType(),
    "timestampntz": t.TimestampNTZType(),
}
# In order, because a bool is an int and a datetime is a date.
_OF_CLASS: list[tuple[Any, t.DataType]] = [
    (str, t.StringType()),
    (bool | np.bool_, t.BooleanType()),
    (int | np.integer, t.LongType()),
    (float | np.floating, t.DoubleType()),
    (Decimal, t.DecimalType(38, 18)),
    (datetime, t.TimestampType()),
    (date, t.DateType()),
    (timedelta, t.DayTimeIntervalType()),
    (bytes | bytearray, t.BinaryType()),
    (list | np.ndarray, t.ArrayType(t.NullType())),
    (dict, t.MapType(t.NullType(), t.NullType())),
    (tuple, t.StructType()),
]


def parse_type(text: str) -> t.DataType:
    return _from_syntax(_syntax(text))


@lru_cache(maxsize=256)
def _syntax(text: str) -> exp.DataType:
    try:
        has_fields = len(text.partition("<")[0].partition("(")[0].replace(":", " ").split()) > 1
        return exp.DataType.build(f"struct<{text}>" if has_fields else text, dialect="spark")
    except SqlglotError:
        raise ParseException(f"{text!r} is not a type, nor like 'name string, age int'.") from None


def _from_syntax(node: Any) -> t.DataType:
    name, parts = node.this.name.lower(), node.expressions
    if name == "struct" and all(isinstance(part, exp.ColumnDef) for part in parts):
        return t.StructType(
            [
                t.StructField(p.name, _from_syntax(p.kind), not p.find(exp.NotNullColumnConstraint))
                for p in parts
            ]
        )
    if name == "array" and parts:
        return t.ArrayType(_from_syntax(parts[0]))
    if name == "map" and parts:
        return t.MapType(_from_syntax(parts[0]), _from_syntax(parts[1]))
    if name == "decimal":
        return t.DecimalType(*(int(part.name) for part in parts))
    if name not in _BY_NAME:
        raise ParseException(f"The type {node.sql('spark')} is not supported.")
    return _BY_NAME[name]


def type_text(kind: t.DataType) -> str:
    """The reverse of `parse_type`."""
    if isinstance(kind, t.StructType):
        fields = (f"`{f.name.replace('`', '``')}`:{type_text(f.dataType)}" for f in kind)
        return f"struct<{','.join(fields)}>"
    if isinstance(kind, t.ArrayType):
        return f"array<{type_text(kind.elementType)}>"
    if isinstance(kind, t.MapType):
        return f"map<{type_text(kind.keyType)},{type_text(kind.valueType)}>"
    return kind.simpleString()


def arrow_type(kind: t.DataType) -> Any:
    if isinstance(kind, t.StructType):
        return pa.struct([pa.field(f.name, arrow_type(f.dataType), f.nullable) for f in kind])
    if isinstance(kind, t.ArrayType):
        return pa.list_(arrow_type(kind.elementType))
    if isinstance(kind, t.MapType):
        return pa.map_(arrow_type(kind.keyType), arrow_type(kind.valueType))
    if isinstance(kind, t.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    return _ARROW[kind]


def spark_type(kind: Any) -> t.DataType:
    if pa.types.is_struct(kind):
        return t.StructType([t.StructField(f.name, spark_type(f.type), f.nullable) for f in kind])
    if pa.types.is_map(kind):
        return t.MapType(spark_type(kind.key_type), spark_type(kind.item_type))
    if pa.types.is_list(kind):
        return t.ArrayType(spark_type(kind.value_type))
    if pa.types.is_decimal(kind):
        return t.DecimalType(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return t.TimestampType() if kind.tz else t.TimestampNTZType()
    if kind not in _SPARK:
        raise TypeError(f"A column has DuckDB's type {kind}, which Spark lacks. Cast it.")
    return _SPARK[kind]


def types_in(values: Sequence[Any], column: str) -> dict[t.DataType, type]:
    """The Spark types of the values, leaving aside what is inside them, with a class of each."""
    found = {}
    for cls in set(map(type, values)) - {NoneType}:
        kind = next((kind for base, kind in _OF_CLASS if issubclass(cls, base)), None)
        if kind is None:
            raise TypeError(f"Column {column!r} has a {cls.__name__}, which has no SQL type.")
        found[kind] = cls
    return found


def infer_type(values: Sequence[Any], column: str) -> t.DataType:
    found = types_in(values, column)
    if len(found) > 1:
        classes = " and ".join(sorted(cls.__name__ for cls in found.values()))
        raise TypeError(f"Column {column!r} mixes {classes}. Convert the values, or give a schema.")
    kind = next(iter(found), t.NullType())
    if not isinstance(kind, t.ArrayType | t.MapType | t.StructType):
        return kind
    present = [value for value in values if value is not None]
    if isinstance(kind, t.StructType):
        runs = to_columns(present)
        return infer_schema(names := own_names(runs), joined(runs, names, "names"), column + ".")
    first = infer_type(list(chain.from_iterable(present)), column)
    if isinstance(kind, t.ArrayType):
        return t.ArrayType(first)
    second = infer_type(list(chain.from_iterable(map(dict.values, present))), column)
    return t.MapType(t.StringType() if first == t.NullType() else first, second)


def infer_schema(names: list[str], columns: list[list[Any]], prefix: str = "") -> t.StructType:
    pairs = zip(names, columns, strict=True)
    return t.StructType([t.StructField(name, infer_type(c, prefix + name)) for name, c in pairs])
