"""Turns stored keys and values into what they mean, by the layout that their operator noted."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

from dstreams.operators import format_1_layouts
from dstreams.operators.layouts import (
    Layout,
    StoredAggregate,
)

_EPOCH = datetime(1970, 1, 1)
_NANOSECONDS = {"ms": 1_000_000, "us": 1000, "ns": 1}

Convert = Callable[[Any], Any]


def _itself(value: Any) -> Any:
    return value


def _converter(stored_type: str) -> Convert:
    """Frames store their times as integers."""
    kind, _, unit = stored_type.partition(" ")

    def length(number: int) -> timedelta:
        return timedelta(microseconds=number * _NANOSECONDS[unit or "ns"] // 1000)

    converters: dict[str, Convert] = {
        "datetime": lambda number: _EPOCH + length(number),
        "date": lambda days: date(1970, 1, 1) + timedelta(days),
        "time": lambda number: (_EPOCH + length(number)).time(),
        "duration": length,
    }
    if convert := converters.get(kind):
        return lambda value: None if value is None else convert(value)
    return _itself


def layout_of(kind: str, notes: Any, width: int = 0, side: int = 0) -> Layout:
    """`width` is that of a stored value, of this side of a join. Only format 1 needs it."""
    if isinstance(notes, str):
        return format_1_layouts.parse(kind, notes, width, side)
    return Layout.from_notes(notes)


def key_converter(layout: Layout) -> Convert | None:
    """None if the keys are stored as they are."""
    if layout.keys == ():
        return lambda key: None
    converters = [_converter(key.type) for key in layout.keys or ()]
    if all(convert is _itself for convert in converters):
        return None
    if len(converters) == 1:
        return converters[0]
    return lambda key: tuple(convert(item) for convert, item in zip(converters, key, strict=True))


def results_converter(layout: Layout) -> Convert:
    """From the parts of one key or window to the result of each aggregate."""
    results, at = {}, 0
    for aggregate in layout.aggregates:
        results[aggregate.label] = _result(aggregate, at)
        at += len(aggregate.parts) or 1
    return lambda parts: {label: result(parts) for label, result in results.items()}


def _result(aggregate: StoredAggregate, at: int) -> Convert:
    # Imported here, since it loads Polars, which other kinds of state do not need.
    from dstreams.operators.aggregates.aggregate import kind_named

    kind = kind_named(aggregate.kind, aggregate.amount)
    if not aggregate.parts:
        finish = kind.finish if kind else _itself
        return lambda parts: finish(parts[at])
    convert = _converter(aggregate.parts[0])
    if kind is None:
        return lambda parts: convert(parts[at])
    return lambda parts: kind.of_parts(parts[at : at + len(aggregate.parts)], convert)


def record_converter(layout: Layout, side: int) -> Convert:
    """For the records of one side of a join of frames."""
    sides = layout.join.sides if layout.join else ()
    columns = [(column.name, _converter(column.type)) for column in sides[side]]
    return lambda row: {name: convert(v) for (name, convert), v in zip(columns, row, strict=True)}
