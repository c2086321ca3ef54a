"""A node's values for many records at once."""

import functools
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from dstreams.storage.lines import TextBlock

# Integers stay below this, so that none is the one whose negation overflows.
INTEGER_LIMIT = 1 << 63
TYPES: dict[Any, type] = {pl.String: str, pl.Int64: int, pl.Float64: float, pl.Boolean: bool}
_DTYPES = {kind: dtype for dtype, kind in TYPES.items()}


class Unfit(Exception):
    """These records cannot be done on Polars, or one of them raises."""


class Same(NamedTuple):
    """One value for every record."""

    value: Any


@dataclass
class Pieces:
    """The lists of text that a split makes."""

    # Lists, or else structs whose fields are null past the last piece.
    pieces: pl.Series
    # Put off until a piece is needed, since moving whole lists about costs more.
    selections: tuple[pl.Series, ...] = ()

    def lengths(self) -> pl.Series:
        if self.pieces.dtype == pl.List:
            return self._left(self.pieces.list.len()).cast(pl.Int64)
        fields = self.pieces.struct.unnest()
        return self._left(
            fields.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
        ).cast(pl.Int64)

    def piece(self, index: int) -> pl.Series:
        if self.pieces.dtype == pl.List:
            found = self._left(self.pieces.list.get(index, null_on_oob=True))
        elif index >= 0:
            found = self._left(self.pieces.struct[index])
        else:
            found = self.lists().list.get(index, null_on_oob=True)
        if found.has_nulls():
            raise Unfit
        return found

    def lists(self) -> pl.Series:
        left = self._left(self.pieces)
        if left.dtype == pl.List:
            return left
        return left.struct.unnest().select(pl.concat_list(pl.all()).list.drop_nulls()).to_series()

    def _left(self, whole: pl.Series) -> pl.Series:
        return functools.reduce(_taken, self.selections, whole)


# A series has one of `TYPES`, no nulls and only finite floats. A list holds any other values.
Column = Same | pl.Series | Pieces | list[Any]


def column_of(values: list[Any]) -> pl.Series | list[Any]:
    kinds = set(map(type, values))
    if len(kinds) == 1 and (dtype := _DTYPES.get(kinds.pop())):
        try:
            return checked(pl.Series(values, dtype=dtype))
        except (Unfit, OverflowError, TypeError, ValueError):
            pass  # Such as a big integer or half a surrogate pair.
    return values


def column_of_chunks(chunks: list[Any]) -> pl.Series | list[Any]:
    if all(isinstance(chunk, TextBlock) for chunk in chunks):
        # Not read_lines, which takes text that begins like a compressed file for one.
        data = b"".join(chunk.data for chunk in chunks)
        text = pl.Series([data]).cast(pl.String, strict=False)
        if not text.has_nulls():
            return text.str.split("\n").explode(empty_as_null=False)[:-1]
    return column_of(list(chain.from_iterable(chunks)))


def checked(series: pl.Series) -> pl.Series:
    # Python and Polars disagree on how NaN compares, and an infinity is one step from it.
    if series.has_nulls() or (series.dtype == pl.Float64 and not series.is_finite().all()):
        raise Unfit
    if series.dtype == pl.Int64 and magnitude(series) >= INTEGER_LIMIT:
        raise Unfit
    return series


def magnitude(integers: pl.Series | Same) -> int:
    if isinstance(integers, Same):
        return int(abs(integers.value))
    ends: list[Any] = [integers.min() or 0, integers.max() or 0]
    return int(max(map(abs, ends)))


def type_of(column: Column) -> type | None:
    """The class of every value, if it is known."""
    if isinstance(column, Same):
        return type(column.value)
    return TYPES[column.dtype.base_type()] if isinstance(column, pl.Series) else None


def series_of(column: Column, length: int) -> pl.Series:
    if isinstance(column, Same):
        one = pl.Series([None]) if column.value is None else series_of(column_of([*column]), 1)
        return one.new_from_index(0, length)
    if not isinstance(column, pl.Series):
        raise Unfit
    return column


def values_of(column: Column, length: int) -> list[Any]:
    if isinstance(column, Same):
        return [column.value] * length
    if isinstance(column, Pieces):
        return column.lists().to_list()
    return column if isinstance(column, list) else column.to_list()


def take(column: Column, rows: pl.Series) -> Column:
    """`rows` is a mask, or indexes."""
    if isinstance(column, Same):
        return column
    if isinstance(column, pl.Series):
        return _taken(column, rows)
    if isinstance(column, Pieces):
        return Pieces(column.pieces, (*column.selections, rows))
    indexes = rows.arg_true() if rows.dtype == pl.Boolean else rows
    return column_of(list(map(column.__getitem__, indexes.to_list())))


def _taken(series: pl.Series, rows: pl.Series) -> pl.Series:
    return series.filter(rows) if rows.dtype == pl.Boolean else series.gather(rows)
