"""Parquet files as frames. A span of a file's bytes stands for the same share of its rows."""

import os
from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from dstreams.errors import InputError, SchemaError
from dstreams.pipeline.frame_schema import item_type, misfit, nest_fields, nest_items
from dstreams.sources.frames.columns import find_columns, naming_file
from dstreams.storage.lines import Span, removed_early

_MAGIC = b"PAR1"
_CHUNK_BYTES = 8 << 20
# Bytes alone do not bound a chunk, since repeated values compress to almost nothing.
_CHUNK_ROWS = 1 << 18
_READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class Parquet:
    has_lines = False

    def __init__(self, schema: pl.Schema) -> None:
        self.schema = schema

    def record_end(self, path: str, start: int, limit: int) -> int:
        with open(path, "rb") as file:
            return limit if _has_footer(file) else start

    def read(self, span: Span) -> Iterator[list[pl.DataFrame]]:
        if span.start == span.end:
            return
        try:
            # Given a path, Polars would expand patterns in it and read columns out of it.
            with open(span.path, "rb") as file, naming_file(span.path):
                yield from self._read(file, span)
        except FileNotFoundError:
            raise removed_early(span.path) from None
        except _READ_ERRORS as error:
            raise InputError(
                f"{span.path} cannot be read as Parquet ({error}). Replace it with a whole copy."
            ) from None

    def _read(self, file: BinaryIO, span: Span) -> Iterator[list[pl.DataFrame]]:
        size = os.fstat(file.fileno()).st_size
        if size < span.end:
            raise InputError(f"{span.path} was cut short before it was read. Restore the file.")
        scan = pl.scan_parquet(file)
        names = scan.collect_schema().names()
        positions = find_columns(self.schema.names(), names)
        rows = scan.select(pl.len()).collect().item()
        step = min(_CHUNK_ROWS, max(1, rows * _CHUNK_BYTES // size))
        end = rows * span.end // size
        for first in range(rows * span.start // size, end, step):
            stored = scan.select(pl.nth(positions)).slice(first, min(step, end - first)).collect()
            columns = zip(stored, self.schema.items(), strict=True)
            yield [pl.DataFrame([_convert(c.alias(name), dtype) for c, (name, dtype) in columns])]


def _has_footer(file: BinaryIO) -> bool:
    size = os.fstat(file.fileno()).st_size
    if os.pread(file.fileno(), len(_MAGIC), max(0, size - len(_MAGIC))) != _MAGIC:
        return False
    try:  # A file that is still being written can end in those four bytes by chance.
        pl.read_parquet_schema(file)
    except _READ_ERRORS:
        return False
    return True


def _convert(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Change a column's type within its family, as long as every value stays the same."""
    name, stored = column.name, column.dtype
    if stored == dtype:
        return column
    if not column.count():
        return pl.Series(name, dtype=dtype).extend_constant(None, len(column))
    if isinstance(stored, pl.Struct) and isinstance(dtype, pl.Struct):
        wanted, found = pl.Schema(dtype.to_schema()), column.struct.unnest()
        positions = find_columns(wanted.names(), found.columns)
        fields = {
            key: _convert(found.to_series(position).alias(f"{name}.{key}"), inner)
            for position, (key, inner) in zip(positions, wanted.items(), strict=True)
        }
        return nest_fields(fields, column.is_not_null()).alias(name)
    if isinstance(stored, pl.List | pl.Array) and isinstance(dtype, pl.List | pl.Array):
        lists = column.cast(pl.List(stored.inner))
        lengths = lists.list.len().cast(pl.Int64)
        if isinstance(dtype, pl.Array) and (wrong := lengths != dtype.size).any():
            raise misfit(name, dtype, lists.filter(wrong).to_list()[0])
        items = _convert(lists.filter(lengths > 0).explode().alias(f"{name}[]"), item_type(dtype))
        return nest_items(items, lengths).cast(dtype).alias(name)
    if not _are_related(stored, dtype):
        raise SchemaError(
            f"column {name!r} is stored as {stored}, as in {str(column.drop_nulls()[0])[:100]!r}, "
            f"not as {dtype}. Declare the stored type, and convert it in mapFrames."
        )
    converted = column.cast(dtype, strict=False)
    changed = column.ne_missing(converted.cast(stored, strict=False))
    if changed.any():
        raise misfit(name, dtype, column.filter(changed).cast(pl.String)[0])
    return converted


def _are_related(stored: pl.DataType, dtype: pl.DataType) -> bool:
    texts = (pl.String, pl.Categorical, pl.Enum)
    if isinstance(stored, pl.Datetime) and isinstance(dtype, pl.Datetime):
        # Without a zone, the stored times name no instant.
        return stored.time_zone is not None or dtype.time_zone is None
    return (
        type(stored) is type(dtype)
        or (stored.is_integer() and dtype.is_numeric())
        or (stored.is_float() and dtype.is_float())
        or (isinstance(stored, texts) and isinstance(dtype, texts))
    )
