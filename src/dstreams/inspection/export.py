"""Writes stored state as JSON lines or as Parquet."""

import dataclasses
import io
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from operator import methodcaller
from types import MemberDescriptorType, NoneType
from typing import TYPE_CHECKING, Any, BinaryIO
from uuid import UUID

from dstreams.connectors.files.encoders import write_json
from dstreams.connectors.stores.cells import plain
from dstreams.inspection.standins import StandIn
from dstreams.inspection.views import Chunk

if TYPE_CHECKING:
    import polars as pl

_LEAVES = frozenset(
    {NoneType, bool, int, float, str, bytes, datetime, date, time, timedelta, Decimal, UUID}
)
_TEXT = frozenset({str})
# Their classes are values that read as text, and whose attributes are private.
_MODULES_OF_TEXTS = frozenset({"fractions", "ipaddress", "pathlib"})
_CONVERSIONS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("polars", "DataFrame"): methodcaller("to_dicts"),
    ("polars", "Series"): methodcaller("to_list"),
    ("pandas", "DataFrame"): lambda frame: frame.reset_index(allow_duplicates=True).to_dict(
        "records"
    ),
    ("pandas", "Series"): methodcaller("to_dict"),
    ("pandas", "Timestamp"): methodcaller("to_pydatetime", warn=False),
    ("pandas", "Timedelta"): methodcaller("to_pytimedelta"),
}
_EXACT_IN_A_FLOAT = 1 << 53


def as_data(value: Any) -> Any:
    """Any value as dicts with text keys, lists, tuples and scalars."""
    try:
        return _as_data(value)
    except RecursionError:
        return f"<{type(value).__qualname__} that refers to itself>"


def _as_data(value: Any) -> Any:
    if type(value) in _LEAVES:
        return value
    if isinstance(value, StandIn):
        return _as_data(value.contents())
    if type(value) is dict and _TEXT.issuperset(map(type, value)):
        is_flat = _LEAVES.issuperset(map(type, value.values()))
        return value if is_flat else {key: _as_data(item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return _as_data(dict(value) if _TEXT.issuperset(map(type, value)) else list(value.items()))
    if isinstance(value, tuple):
        return tuple(map(_as_data, value))
    if isinstance(value, list | deque | array):
        return list(map(_as_data, value))
    if isinstance(value, Set):
        # In an order that is the same in every process.
        return sorted(map(_as_data, value), key=repr)
    package = type(value).__module__.partition(".")[0]
    if package in _MODULES_OF_TEXTS:
        return str(value)
    if convert := _CONVERSIONS.get((package, type(value).__name__)):
        return _as_data(convert(value))
    if type(simple := plain(value)) is not type(value):
        return _as_data(simple)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: _as_data(getattr(value, f.name, None)) for f in dataclasses.fields(value)}
    attributes = None if callable(value) else getattr(value, "__dict__", None)
    classes = (vars(kind) for kind in type(value).__mro__ if "__slots__" in vars(kind))
    slots = [n for one in classes for n, slot in one.items() if type(slot) is MemberDescriptorType]
    named = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return _as_data({**named, **(attributes or {})}) if attributes or named else repr(value)


def _column_as_data(values: Sequence[Any]) -> Sequence[Any]:
    kinds = set(map(type, values))
    if kinds == {tuple}:
        kinds = set(map(type, chain.from_iterable(values)))
    return values if kinds <= _LEAVES else list(map(as_data, values))


def export_json(chunks: Iterable[Chunk], file: BinaryIO) -> int:
    """An object on a line for each entry. Return how many there were."""
    count = 0
    for chunk in chunks:
        rows = zip(*map(_column_as_data, chunk.values()), strict=True)
        write_json(file, map(dict, map(zip, repeat(list(chunk)), rows)))
        count += len(chunk["key"])
    return count


def export_parquet(chunks: Iterable[Chunk], file: BinaryIO) -> int:
    """All at once, since only all of a column's values tell its type."""
    import polars as pl

    columns: dict[str, list[Any]] = {"key": [], "value": []}
    count = 0
    for chunk in chunks:
        size = len(chunk["key"])
        for name in {**columns, **chunk}:
            more = _column_as_data(chunk[name]) if name in chunk else repeat(None, size)
            columns.setdefault(name, [None] * count).extend(more)
        count += size
    pl.DataFrame({name: _series(values) for name, values in columns.items()}).write_parquet(file)
    return count


def _series(values: list[Any]) -> "pl.Series":
    """Polars would guess from the first values, and change or drop the rest to fit."""
    import polars as pl

    from dstreams.frames.schema import nest_fields, nest_items

    kinds = set(map(type, values)) - {NoneType}
    if kinds <= _LEAVES:
        series = _scalars(values, kinds)
        return _as_json_text(values) if series is None else series
    present = [value for value in values if value is not None]
    fields: dict[str, Any] = {}
    if kinds == {dict} and all(value.keys() == present[0].keys() for value in present):
        fields = {name: name for name in present[0]}
    elif kinds == {tuple} and len(set(map(len, present))) == 1:
        fields = {f"_{index + 1}": index for index in range(len(present[0]))}
    if fields:
        return nest_fields(
            {
                name: _series([None if value is None else value[at] for value in values])
                for name, at in fields.items()
            },
            pl.Series([value is not None for value in values]),
        )
    if kinds <= {list, tuple} and any(present):
        lengths = pl.Series([None if v is None else len(v) for v in values], dtype=pl.Int64)
        return nest_items(_series(list(chain.from_iterable(present))), lengths)
    return _as_json_text(values)


def _scalars(values: list[Any], kinds: set[type]) -> "pl.Series | None":
    """None if no type of Parquet holds them all as they are."""
    import polars as pl

    types = {
        bool: pl.Boolean,
        int: pl.Int64,
        float: pl.Float64,
        str: pl.String,
        bytes: pl.Binary,
        date: pl.Date,
        timedelta: pl.Duration("us"),
    }
    dtype: Any = types.get(next(iter(kinds), str)) if len(kinds) < 2 else None
    if kinds == {int, float}:
        is_exact = all(abs(value) <= _EXACT_IN_A_FLOAT for value in values if type(value) is int)
        dtype = pl.Float64 if is_exact else None
    elif kinds == {datetime}:
        are_naive = {value.tzinfo is None for value in values if value is not None}
        zone = None if are_naive == {True} else "UTC"
        dtype = pl.Datetime("us", zone) if len(are_naive) == 1 else None
    elif kinds in ({Decimal}, {UUID}, {time}):
        return pl.Series([None if value is None else str(value) for value in values])
    try:
        return None if dtype is None else pl.Series(values, dtype=dtype)
    except (TypeError, OverflowError, UnicodeError, pl.exceptions.PolarsError):
        return None


def json_text(data: Any) -> str:
    write_json(buffer := io.BytesIO(), iter([data]))
    return buffer.getvalue().decode().rstrip("\n")


def _as_json_text(values: list[Any]) -> "pl.Series":
    import polars as pl

    return pl.Series([None if v is None else json_text(v) for v in values], dtype=pl.String)
