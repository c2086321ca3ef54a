"""Reads back the text in which an operator notes what its stored keys and values mean."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from dstreams.errors import CheckpointError

_KINDS = "count|sum|min|max|mean|first|last|fold"
_AGGREGATE = rf"(?:[^=(),]*=)?({_KINDS})\("
_AGGREGATION = re.compile(r"(.*?\)) by (\[.*\]), as (.*?)(?:, in (?:final|update) (.*))?", re.S)
_FRAME_JOIN = re.compile(r"\[(.*)\] and \[(.*)\] by (\[.*\]), \w+ join .*", re.S)
_COLUMN = re.compile(r"(.*?) as (\w+(?: [mun]s)?)(?:, |$)", re.S)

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
        if not (match := _AGGREGATION.fullmatch(layout)):
            raise CheckpointError(f"Cannot tell what is stored as {layout}. Upgrade dstreams.")
        aggregates, by, types, shape = match.groups("")
        key_count = len(ast.literal_eval(by))
        self.of_rows = types == "rows"
        stored_types = [] if self.of_rows else types.split(", ")
        self.key: Convert | None = (
            key_converter(stored_types[:key_count]) if key_count else lambda key: None
        )
        # The length of a pane in microseconds, or 0 for sessions.
        self.pane = 1000 * math.gcd(*map(int, re.findall(r"(?:windows of|every) (\d+)", shape)))
        # How many parts one key or window has, and how each result comes from them.
        self.width = 0
        self._results: dict[str, Convert] = {}
        for text in re.sub(rf"(?<=\)), (?={_AGGREGATE})", "\0", aggregates).split("\0"):
            kind = re.findall(_AGGREGATE, text)[0]
            if self.of_rows:
                self._add_of_rows(text, kind)
            else:
                part_type = stored_types[max(1, key_count) + self.width]
                self._add_of_frames(text, kind, part_type, is_timed=bool(shape))

    def results(self, parts: Sequence[Any]) -> dict[str, Any]:
        return {text: result(parts) for text, result in self._results.items()}

    def _add_of_rows(self, text: str, kind: str) -> None:
        at = self.width
        self.width += 1
        if kind == "mean":
            self._results[text] = lambda parts: _mean(*parts[at])
        elif kind in ("first", "last"):
            self._results[text] = lambda parts: parts[at][1]
        else:
            self._results[text] = lambda parts: parts[at]

    def _add_of_frames(self, text: str, kind: str, stored_type: str, is_timed: bool) -> None:
        at, convert = self.width, _converter(stored_type)
        self.width += 2 if kind == "mean" or (is_timed and kind in ("first", "last")) else 1
        if kind == "mean":
            self._results[text] = lambda parts: _mean(parts[at], parts[at + 1])
        else:
            self._results[text] = lambda parts: convert(parts[at])


def key_of_duplicates(layout: str) -> Convert | None:
    if layout.startswith("rows"):
        return None
    return key_converter(ast.literal_eval(layout.rpartition(" as ")[2]))


def sides_of_join(layout: str) -> tuple[Convert | None, list[Convert]]:
    """How to convert a key, and a record of each side."""
    if not (match := _FRAME_JOIN.fullmatch(layout)):
        return None, [_itself, _itself]
    left, right = (dict(_COLUMN.findall(columns)) for columns in match.groups()[:2])

    def as_dict(types: dict[str, str]) -> Convert:
        columns = [(name, _converter(its_type)) for name, its_type in types.items()]
        return lambda row: {n: convert(v) for (n, convert), v in zip(columns, row, strict=True)}

    key = key_converter([left[name] for name in ast.literal_eval(match[3])])
    return key, [as_dict(left), as_dict(right)]
