"""A node's values for many records at once."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import polars as pl

from dstreams.storage.lines import TextBlock

# Integers stay below this, so that none is the one whose negation overflows.
INTEGER_LIMIT = 1 << 63
TYPES: dict[Any, type] = {pl.String: str, pl.Int64: int, pl.Float64: float, pl.Boolean: bool}
_DTYPES = {kind: dtype for dtype, kind in TYPES.items()}
# Loops inside one another can make any number of items from one batch.
MOST_ITEMS = 1 << 23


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


@dataclass
class Tuples:
    parts: tuple["Column", ...]


@dataclass
class Lists:
    """A list for each of `length` records, with all their `count` items in one column."""

    length: int
    count: int
    items: "Column"
    # For each item, the index of its record. Often nothing needs it.
    owners: Callable[[], pl.Series]

    @classmethod
    def of_lengths(cls, lengths: pl.Series, items: Callable[[], "Column"]) -> "Lists":
        def owners() -> pl.Series:
            numbers = pl.int_range(len(lengths)).repeat_by(pl.lit(lengths))
            return pl.select(numbers.explode(empty_as_null=False)).to_series()

        if (count := int(lengths.sum())) > MOST_ITEMS:
            raise Unfit
        return cls(len(lengths), count, items(), functools.cache(owners))

    def offsets(self) -> pl.Series:
        """Where each list starts, and where the last one ends."""
        return self.owners().search_sorted(indexes(self.length + 1)).cast(pl.Int64)

    def lengths(self) -> pl.Series:
        return self.offsets().diff()[1:]

    def taken(self, rows: pl.Series) -> "Lists":
        offsets = self.offsets()
        starts, ends = _taken(offsets[:-1], rows), _taken(offsets[1:], rows)

        def items() -> Column:
            places = pl.int_ranges(pl.lit(starts), pl.lit(ends), eager=False)
            return take(self.items, pl.select(places.explode(empty_as_null=False)).to_series())

        return Lists.of_lengths(ends - starts, items)


@dataclass
class Coded:
    """Python's values, which many records share: each has the one at its place."""

    values: list[Any]
    places: pl.Series

    def compacted(self) -> "Coded":
        """Without the values that no record has any more."""
        used = self.places.unique()
        if len(used) == len(self.values):
            return self
        places = self.places.replace_strict(used, indexes(len(used)))
        return Coded(list(map(self.values.__getitem__, used.to_list())), places)


@dataclass
class Matches:
    """What a regex finds in each text."""

    texts: pl.Series
    # The method of the pattern.
    search: Any
    # A column for each group, of which the first is null if there is no match.
    groups: tuple[pl.Series, ...]


# A series has one of `TYPES`, no nulls and only finite floats. A list holds any other values.
Column = Same | pl.Series | Pieces | Tuples | Lists | Coded | Matches | list[Any]


def indexes(count: int) -> pl.Series:
    return pl.int_range(count, dtype=pl.Int64, eager=True)


def lists_of(column: Column, length: int) -> Lists:
    """The items of any containers."""
    if isinstance(column, Lists):
        return column
    if isinstance(column, Pieces):
        return Lists.of_lengths(
            column.lengths(), lambda: column.lists().explode(empty_as_null=False)
        )
    values = values_of(column, length)
    lengths = pl.Series(list(map(len, values)), dtype=pl.Int64)
    return Lists.of_lengths(lengths, lambda: column_of(list(chain.from_iterable(values))))


def parts_of(column: Column) -> tuple[Column, ...]:
    """Those of a column of tuples. Any other has none."""
    if isinstance(column, Same) and type(column.value) is tuple:
        return tuple(map(Same, column.value))
    return column.parts if isinstance(column, Tuples) else ()


def concatenated(columns: Sequence[Column], lengths: Sequence[int]) -> Column:
    tuples = list(map(parts_of, columns))
    if tuples[0] and len(set(map(len, tuples))) == 1:
        return Tuples(tuple(concatenated(parts, lengths) for parts in zip(*tuples, strict=True)))
    kinds = set(map(type_of, columns))
    if len(kinds) == 1 and kinds <= _DTYPES.keys():
        return pl.concat(map(series_of, columns, lengths))
    if kinds == {type(None)}:
        return Same(None)
    return column_of(list(chain.from_iterable(map(values_of, columns, lengths))))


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
    if isinstance(column, Coded):
        column = column.compacted()
        return series_of(column_of(column.values), 0).gather(column.places)
    if not isinstance(column, pl.Series):
        raise Unfit
    return column


def values_of(column: Column, length: int) -> list[Any]:
    if isinstance(column, Same):
        return [column.value] * length
    if isinstance(column, Pieces):
        return column.lists().to_list()
    if isinstance(column, Tuples):
        return list(zip(*(values_of(part, length) for part in column.parts), strict=True))
    if isinstance(column, Lists):
        items = iter(values_of(column.items, column.count))
        return [list(islice(items, count)) for count in column.lengths().to_list()]
    if isinstance(column, Coded):
        return list(map(column.values.__getitem__, column.places.to_list()))
    if isinstance(column, Matches):
        return list(map(column.search, column.texts.to_list()))
    return column if isinstance(column, list) else column.to_list()


def take(column: Column, rows: pl.Series) -> Column:
    """`rows` is a mask, or indexes."""
    if isinstance(column, Same):
        return column
    if isinstance(column, pl.Series):
        return _taken(column, rows)
    if isinstance(column, Pieces):
        return Pieces(column.pieces, (*column.selections, rows))
    if isinstance(column, Tuples):
        return Tuples(tuple(take(part, rows) for part in column.parts))
    if isinstance(column, Lists):
        return column.taken(rows)
    if isinstance(column, Coded):
        return Coded(column.values, _taken(column.places, rows))
    if isinstance(column, Matches):
        groups = tuple(_taken(group, rows) for group in column.groups)
        return Matches(_taken(column.texts, rows), column.search, groups)
    places = rows.arg_true() if rows.dtype == pl.Boolean else rows
    return column_of(list(map(column.__getitem__, places.to_list())))


def _taken(series: pl.Series, rows: pl.Series) -> pl.Series:
    return series.filter(rows) if rows.dtype == pl.Boolean else series.gather(rows)
