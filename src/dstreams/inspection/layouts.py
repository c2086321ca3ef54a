"""Turns stored keys and values into what they mean, by the layout that their operator noted."""

import ast
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from dstreams.inspection.layout_text import AggregationText, JoinText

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


def key_converter(types: Sequence[str]) -> Convert | None:
    """None if the keys are stored as they are."""
    converters = list(map(_converter, types))
    if all(convert is _itself for convert in converters):
        return None
    if len(converters) == 1:
        return converters[0]
    return lambda key: tuple(convert(item) for convert, item in zip(converters, key, strict=True))


def _mean(total: Any, count: int) -> Any:
    return total / count if count else None


class Aggregation:
    """Of a `runningAggregate` or a `windowAggregate`."""

    def __init__(self, layout: str) -> None:
        self._text = text = AggregationText(layout)
        self.of_rows = text.of_rows
        count = len(text.keys)
        self.key: Convert | None = key_converter(text.types[:count]) if count else lambda key: None
        # The length of a pane in microseconds, or 0 for sessions.
        lengths = re.findall(r"(?:windows of|every) (\d+)", text.shape)
        self.pane = 1000 * math.gcd(*map(int, lengths))
        self._part_types = text.types[max(1, count) :]
        # How many parts one key or window of frames has. Of rows, only a stored value tells.
        self.width = len(self._part_types)
        self._results: dict[str, Convert] = {}

    def results(self, parts: Sequence[Any]) -> dict[str, Any]:
        if not self._results:
            self._results = dict(self._converters(len(parts)))
        return {label: result(parts) for label, result in self._results.items()}

    def _converters(self, width: int) -> Iterator[tuple[str, Convert]]:
        """How each result comes from the parts."""
        at = 0
        for label, kind in self._text.aggregates(width):
            yield label, _of_rows(kind, at) if self.of_rows else self._of_frames(kind, at)
            at += self._text.parts_of(kind)

    def _of_frames(self, kind: str, at: int) -> Convert:
        if kind == "mean":
            return lambda parts: _mean(parts[at], parts[at + 1])
        convert = _converter(self._part_types[at])
        return lambda parts: convert(parts[at])


def _of_rows(kind: str, at: int) -> Convert:
    if kind == "mean":
        return lambda parts: _mean(*parts[at])
    if kind in ("first", "last"):
        return lambda parts: parts[at][1]
    return lambda parts: parts[at]


def key_of_duplicates(layout: str) -> Convert | None:
    if layout.startswith("rows"):
        return None
    return key_converter(ast.literal_eval(layout.rpartition(" as ")[2]))


def sides_of_join(layout: str) -> tuple[Convert | None, list[Convert]]:
    """How to convert a key, and a record of each side."""
    if layout.startswith("rows"):
        return None, [_itself, _itself]
    text = JoinText(layout)

    @functools.cache
    def columns(side: int, width: int) -> list[tuple[str, Convert]]:
        return [(name, _converter(its_type)) for name, its_type in text.columns(side, width)]

    def as_dict(side: int, row: Sequence[Any]) -> dict[str, Any]:
        named = zip(columns(side, len(row)), row, strict=True)
        return {name: convert(value) for (name, convert), value in named}

    return key_converter(text.key_types), [functools.partial(as_dict, side) for side in (0, 1)]
