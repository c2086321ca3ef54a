"""Brings rows and frames to one shape, in which a whole column is checked with one call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain, groupby
from operator import iadd, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from dstreams.connectors.files.encoders import in_lists, with_names
from dstreams.errors import SchemaError

if TYPE_CHECKING:
    import polars as pl

_FRAME_ROWS = 4096


class RowBlock(NamedTuple):
    """A few thousand records that have the same columns."""

    names: tuple[str, ...]
    # The first row's values, then the second's, and so on.
    cells: list[Any]
    # The types of the columns, if the records came as a frame.
    schema: "pl.Schema | None" = None

    def column(self, index: int) -> list[Any]:
        return self.cells[index :: len(self.names)]

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return zip(*[iter(self.cells)] * len(self.names), strict=True)

    def dicts(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.names, row, strict=True)) for row in self.rows())

    def indexes(self, key: Sequence[str]) -> list[int]:
        if absent := [name for name in key if name not in self.names]:
            raise SchemaError(f"The key {absent[0]!r} is not among the columns {list(self.names)}.")
        return [self.names.index(name) for name in key]


def column_names(names: str | Sequence[str] | None, option: str) -> tuple[str, ...]:
    """The value of an option that names no column, one, or several."""
    listed = (names,) if isinstance(names, str) else tuple(names or ())
    if not all(isinstance(name, str) and name and "\0" not in name for name in listed):
        raise ValueError(f"{option} is {names!r}. Give it the names of columns.")
    if len(set(listed)) < len(listed):
        raise ValueError(f"{option} is {names!r}, which repeats a name.")
    return listed


def as_tables(
    records: Iterator[Any], are_frames: bool, columns: tuple[str, ...]
) -> Iterator[RowBlock]:
    """`columns` names the values of tuples, or picks those of dicts and frames."""
    if are_frames:
        return chain.from_iterable(_of_frame(frame, columns) for frame in records)
    return chain.from_iterable(_of_rows(rows, columns) for rows in in_lists(records))


def flattened(rows: Iterable[Iterable[Any]]) -> list[Any]:
    # Twice as quick as `chain`, which makes an iterator of each row.
    return reduce(iadd, rows, [])


def has_names(record: Any) -> bool:
    return isinstance(record, Mapping) or any(
        hasattr(type(record), method) for method in ("_asdict", "asDict")
    )


def _of_frame(frame: "pl.DataFrame", columns: tuple[str, ...]) -> Iterator[RowBlock]:
    if absent := [name for name in columns if name not in frame.columns]:
        raise SchemaError(f"The frame has no column {absent[0]!r}, only {frame.columns}.")
    for part in (frame[list(columns)] if columns else frame).iter_slices(_FRAME_ROWS):
        cells = [None] * (part.height * part.width)
        for index, column in enumerate(part):
            is_zoned = getattr(column.dtype, "time_zone", None)
            values = column.dt.convert_time_zone("UTC") if is_zoned else column
            cells[index :: part.width] = values.to_list()
        yield RowBlock(tuple(part.columns), cells, part.schema)


def _of_rows(rows: list[Any], columns: tuple[str, ...]) -> Iterator[RowBlock]:
    kinds = set(map(type, rows))
    if columns and kinds <= {tuple, list} and set(map(len, rows)) == {len(columns)}:
        yield RowBlock(columns, flattened(rows))
        return
    if kinds != {dict}:
        rows = [with_names(row, None if has_names(row) else columns or None) for row in rows]
    if columns:
        yield _of_dicts(rows, columns)
    else:
        for names, alike in groupby(rows, tuple):
            run = list(alike)
            if not (names and all(isinstance(name, str) for name in names)):
                raise SchemaError(f"{run[0]!r:.200} does not name its values with text.")
            yield _of_dicts(run, names)


def _of_dicts(rows: list[Any], names: tuple[str, ...]) -> RowBlock:
    cells = [None] * (len(rows) * len(names))
    for index, name in enumerate(names):
        try:
            cells[index :: len(names)] = map(itemgetter(name), rows)
        except KeyError:
            culprit = next(row for row in rows if name not in row)
            raise SchemaError(
                f"{culprit!r:.200} has no {name!r}. Give it one, which may be None."
            ) from None
    return RowBlock(names, cells)
