"""Frames as what users read: Rows, and the cells of `show`."""

from itertools import repeat
from typing import Any

import polars as pl

from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.sql import types as t
from dstreams.sql.display import as_text, interval_text, time_zone
from dstreams.sql.kernels.float_text import float_text
from dstreams.sql.row import Row, named_row
from dstreams.sql.values import to_python

_ROWS_PER_CHUNK = 4096


def to_rows(schema: t.StructType, frame: pl.DataFrame) -> list[Row]:
    columns = [to_python(series, f.dataType) for series, f in zip(frame, schema, strict=True)]
    rows = zip(*columns, strict=True) if columns else repeat((), frame.height)
    return list(map(named_row, repeat(tuple(schema.names)), rows))


def row_chunks(schema: t.StructType, index: int, flow: Flow) -> Chunks:
    parts = (part for frame in flow.frames() for part in frame.iter_slices(_ROWS_PER_CHUNK))
    return (to_rows(schema, part) for part in parts)


def to_cells(schema: t.StructType, zone: str, frame: pl.DataFrame) -> list[list[str]]:
    rows = frame.iter_rows() if frame.width else repeat((), frame.height)
    return [[_cell(v, f.dataType, zone) for v, f in zip(row, schema, strict=True)] for row in rows]


def _cell(value: Any, kind: t.DataType, zone: str) -> str:
    match kind:
        case _ if value is None:
            return "NULL"
        case t.TimestampType():
            return as_text(value.astimezone(time_zone(zone)))
        case t.FloatType():
            return float_text(value, is_single=True)
        case t.DayTimeIntervalType() | t.YearMonthIntervalType():
            return interval_text(value, kind)
        case t.ArrayType(element):
            return f"[{', '.join(_cell(item, element, zone) for item in value)}]"
        case t.MapType(key, item):
            pairs = (
                f"{_cell(p['key'], key, zone)} -> {_cell(p['value'], item, zone)}" for p in value
            )
            return f"{{{', '.join(pairs)}}}"
        case t.StructType():
            fields = zip(value.values(), kind, strict=True)
            return f"{{{', '.join(_cell(item, field.dataType, zone) for item, field in fields)}}}"
    return as_text(value)
