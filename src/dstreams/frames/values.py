"""Keys and values of frames, as the Python values that state holds, and back."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from dstreams.engine.hashing import Partitioner
from dstreams.frames.schema import item_type
from dstreams.pipeline.chunks import Frame

_QUERY_BYTES = 16 << 20
_PLACE = "dstreams.place"
# Stands for a NaN key, since no NaN equals another.
_NAN = "NaN"


def check_keys(schema: pl.Schema, names: Sequence[str]) -> None:
    for name in names:
        if name not in schema:
            raise ValueError(f"There is no column {name!r} to group by, only {list(schema)}.")
        if schema[name].is_nested():
            raise TypeError(f"{name!r} is nested, so it cannot be a key. Unnest it first.")


def python_keys(keys: pl.DataFrame) -> Sequence[Any]:
    columns = []
    for column in keys:
        values = plain(column)
        if column.dtype.is_float() and column.is_nan().any():
            values = [key if key == key else _NAN for key in values]
        columns.append(values)
    return records_of(columns)


def key_columns(keys: Sequence[Any], schema: pl.Schema) -> pl.DataFrame:
    """The inverse of `python_keys`."""
    columns = columns_of(keys, len(schema))
    for index, dtype in enumerate(schema.dtypes()):
        if dtype.is_float():
            columns[index] = [key if key is None else float(key) for key in columns[index]]
    return frame_of(columns, schema)


def addressed(frame: pl.DataFrame, keys: Sequence[str], partitioner: Partitioner) -> list[Any]:
    """The index of each partition that gets rows, with a chunk of them."""
    if partitioner.numPartitions == 1:
        return [(0, Frame(frame))]
    # Text and its UTF-8 have one hash, and Polars hands over the bytes with no decoding.
    hashable = python_keys(frame.select(keys).cast({pl.String: pl.Binary}))
    places = pl.Series(_PLACE, partitioner.place(hashable), pl.UInt32)
    parts = frame.with_columns(places).partition_by(_PLACE, as_dict=True)
    return [(place, Frame(part.drop(_PLACE))) for (place,), part in parts.items()]


def coarser(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each query has a fixed cost, and each summary must be merged with the others."""
    held: list[pl.DataFrame] = []
    size = 0.0
    for frame in frames:
        held.append(frame)
        size += frame.estimated_size()
        if size >= _QUERY_BYTES:
            yield stacked(held)
            held, size = [], 0
    if held:
        yield stacked(held)


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    # Relaxed, because a sum from upstream is wider in the chunks that need it.
    return pl.concat(frames, how="vertical_relaxed")


def stored_type(dtype: pl.DataType) -> str:
    """Spelt out here, since how Polars prints a type may change between its versions."""
    if dtype.is_temporal():
        return f"{dtype.base_type().__name__.lower()} {getattr(dtype, 'time_unit', '')}".strip()
    kinds = {"integer": dtype.is_integer(), "float": dtype.is_float(), "nested": dtype.is_nested()}
    return next(filter(kinds.get, kinds), _plain_type(dtype).base_type().__name__.lower())


def plain(column: pl.Series) -> list[Any]:
    return column.cast(_plain_type(column.dtype)).to_list()


def frame_of(columns: Sequence[Sequence[Any]], schema: pl.Schema) -> pl.DataFrame:
    """From columns as `plain` gives them."""
    return pl.DataFrame(
        _column(name, values, dtype)
        for (name, dtype), values in zip(schema.items(), columns, strict=True)
    )


def records_of(columns: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """A tuple for each row, or the values of the only column."""
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def columns_of(records: Sequence[Any], count: int) -> list[Sequence[Any]]:
    return [records] if count == 1 else [[record[i] for record in records] for i in range(count)]


def _plain_type(dtype: pl.DataType) -> Any:
    """The type in which values pass through Python whole. A datetime would lose nanoseconds."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({name: _plain_type(t) for name, t in pl.Schema(dtype.to_schema()).items()})
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_plain_type(item_type(dtype)))
    if dtype.is_temporal():
        return pl.Int64
    return pl.String if isinstance(dtype, pl.Categorical | pl.Enum) else dtype


def _column(name: str, values: Sequence[Any], dtype: pl.DataType) -> pl.Series:
    try:
        return pl.Series(name, values, _plain_type(dtype)).cast(dtype)
    except (TypeError, OverflowError):
        if not dtype.is_integer():
            raise
        # An earlier batch had a wider type.
        return pl.Series(name, values, pl.Int128)
