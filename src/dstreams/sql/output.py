"""Frames as what users read: Rows, and the cells of `show`."""

from itertools import repeat

import polars as pl

from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.sql import types as t
from dstreams.sql.functions.casts import as_text
from dstreams.sql.kernels.zones import zone_named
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


def to_cells(schema: t.StructType, zone: str, frame: pl.DataFrame) -> list[tuple[str, ...]]:
    columns = [
        as_text(series, field.dataType, zone_named(zone) or 0, pretty=True).fill_null("NULL")
        for series, field in zip(frame, schema, strict=True)
    ]
    return list(zip(*columns, strict=True)) if columns else [()] * frame.height
