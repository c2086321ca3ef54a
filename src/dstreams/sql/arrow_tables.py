"""Frames as Arrow tables, with the types that PySpark gives them."""

from typing import Any

import polars as pl
import pyarrow as pa

from dstreams.sql import types as t
from dstreams.sql.values import polars_type


def as_arrow(frame: pl.DataFrame, schema: t.StructType) -> Any:
    columns = [_array(series, f.dataType) for series, f in zip(frame, schema, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(_arrow_type(schema)))


def _array(series: pl.Series, kind: t.DataType) -> Any:
    if series.dtype.is_nested():
        # Arrow cannot cast a list of entries to a map.
        return pa.array(series.to_list(), _arrow_type(kind))
    return series.to_arrow().cast(_arrow_type(kind))


def _arrow_type(kind: t.DataType) -> Any:
    match kind:
        case t.StructType():
            return pa.struct([pa.field(f.name, _arrow_type(f.dataType), f.nullable) for f in kind])
        case t.ArrayType():
            return pa.list_(pa.field("element", _arrow_type(kind.elementType), kind.containsNull))
        case t.MapType():
            return pa.map_(_arrow_type(kind.keyType), _arrow_type(kind.valueType))
        case t.StringType():
            return pa.string()
        case t.BinaryType():
            return pa.binary()
    return pl.Series(dtype=polars_type(kind)).to_arrow().type
