"""Parses the text of a layout, in which users' names stand unquoted.

A name may hold any of the text's own marks. So every reading is tried, and the one is taken that
the operator could have written. If several could have been, the layout is refused.
"""

import ast
import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

from dstreams.errors import CheckpointError

T = TypeVar("T")

_KIND = re.compile(r"(count|sum|min|max|mean|first|last|fold)\(")
_TYPE = (
    r"(?:integer|float|nested|string|boolean|binary|decimal|null|object|date|time|rows"
    r"|datetime [mun]s|duration [mun]s)"
)
_AGGREGATION = re.compile(
    rf"(.*\]), as ({_TYPE}(?:, {_TYPE})*)(?:, in (?:final|update) ([-\w ]*))?", re.S
)
_JOIN = re.compile(r"\[(.*\]), \w+ join [-\w ]*", re.S)
_END_OF_COLUMN = re.compile(rf" as ({_TYPE})(?:, |\Z)")
_BETWEEN_SIDES = re.compile(rf"( as {_TYPE})\] and \[")


class Stored(NamedTuple):
    """One aggregate."""

    # Such as "sum(price)", after its name if that alone tells it from another.
    label: str
    # Empty for those that are stored as their result, which need not be told apart.
    kind: str


class _Reading(NamedTuple):
    text: str
    name: str | None
    stored: Stored


class AggregationText:
    def __init__(self, layout: str) -> None:
        if not (match := _AGGREGATION.fullmatch(layout)):
            raise _unknown(layout)
        self._layout = layout
        self._aggregates, self.keys = _only(layout, _before_keys(match[1], ")"))
        self.of_rows = match[2] == "rows"
        self.types: list[str] = [] if self.of_rows else match[2].split(", ")
        self.shape: str = match[3] or ""

    def parts_of(self, kind: str) -> int:
        is_timed = bool(self.shape) and kind in ("first", "last")
        return 2 if not self.of_rows and (kind == "mean" or is_timed) else 1

    def aggregates(self, width: int) -> tuple[Stored, ...]:
        """Those that are stored in this many parts."""
        pieces = [piece + ")" for piece in self._aggregates[:-1].split("), ")]

        @functools.cache
        def from_piece(start: int) -> list[tuple[int, _Reading]]:
            ends = range(start + 1, len(pieces) + 1)
            return [(end, one) for end in ends for one in _readings(", ".join(pieces[start:end]))]

        @functools.cache
        def can_fill(start: int, parts: int) -> bool:
            if start == len(pieces) or parts <= 0:
                return start == len(pieces) and parts == 0
            return any(can_fill(end, left(parts, one)) for end, one in from_piece(start))

        def left(parts: int, one: _Reading) -> int:
            return parts - self.parts_of(one.stored.kind)

        def lists(start: int, parts: int, before: list[_Reading]) -> Iterator[list[_Reading]]:
            if start == len(pieces):
                yield before
            for end, one in from_piece(start):
                if can_fill(end, left(parts, one)) and _may_follow(before, one):
                    yield from lists(end, left(parts, one), [*before, one])

        written = filter(_names_only_repeats, lists(0, width, []))
        return _only(self._layout, (tuple(one.stored for one in found) for found in written))


def _readings(label: str) -> Iterator[_Reading]:
    for kind in _KIND.finditer(label):
        start = kind.start()
        if not start or label[start - 1] == "=":
            name = label[: start - 1] if start else None
            yield _Reading(
                label[start:],
                name,
                Stored(label, kind[1] if kind[1] in ("mean", "first", "last") else ""),
            )


def _may_follow(before: list[_Reading], one: _Reading) -> bool:
    """Aggregates are sorted by their text, and those with the same text by their names."""
    if not before:
        return True
    last = before[-1]
    if last.text == one.text:
        return last.name is not None and one.name is not None and last.name < one.name
    is_repeat = len(before) > 1 and before[-2].text == last.text
    return last.text < one.text and (last.name is None or is_repeat)


def _names_only_repeats(readings: list[_Reading]) -> bool:
    counts = Counter(one.text for one in readings)
    return all((one.name is not None) == (counts[one.text] > 1) for one in readings)


class JoinText:
    """Of a join of frames."""

    def __init__(self, layout: str) -> None:
        if not (match := _JOIN.fullmatch(layout)):
            raise _unknown(layout)
        self._layout = layout
        sides, self.keys = _only(layout, _before_keys(match[1], "]"))
        splits = ((sides[: m.end(1)], sides[m.end() : -1]) for m in _BETWEEN_SIDES.finditer(sides))
        self._sides = _only(layout, (pair for pair in splits if all(map(self._has_keys, pair))))

    @property
    def key_types(self) -> list[str]:
        return [_only(self._layout, _types_of(key, self._sides[0])) for key in self.keys]

    def columns(self, side: int, width: int) -> tuple[tuple[str, str], ...]:
        """The name and the type of each, for a side whose rows have this many."""
        text = self._sides[side]
        *inner, last = _END_OF_COLUMN.finditer(text)

        def split(ends: Sequence[re.Match[str]]) -> tuple[tuple[str, str], ...]:
            starts = [0, *(end.end() for end in ends)]
            return tuple((text[s : end.start()], end[1]) for s, end in zip(starts, ends))  # noqa: B905

        found = (split([*ends, last]) for ends in combinations(inner, width - 1))
        return _only(self._layout, (one for one in found if set(self.keys) <= set(dict(one))))

    def _has_keys(self, side: str) -> bool:
        return all(_types_of(key, side) for key in self.keys)


def _types_of(column: str, side: str) -> list[str]:
    return re.findall(rf"(?:\A| as {_TYPE}, ){re.escape(column)}(?= as ({_TYPE})(?:, |\Z))", side)


def _before_keys(text: str, last_mark: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each way to read the text as something that ends in the mark, " by " and a list of names."""
    for found in re.finditer(re.escape(last_mark) + r" by (?=\[)", text):
        listed = text[found.end() :]
        try:
            keys = ast.literal_eval(listed)
        except (SyntaxError, ValueError, TypeError):
            continue
        if repr(keys) == listed and all(isinstance(key, str) for key in keys):
            yield text[: found.start() + 1], tuple(keys)


def _only(layout: str, readings: Iterable[T]) -> T:
    distinct: list[T] = []
    for reading in readings:
        if reading not in distinct:
            distinct.append(reading)
        if distinct[1:]:
            raise CheckpointError(
                f"The names in {layout} can be read in more than one way, so its state cannot be "
                "shown. The job itself is not affected."
            )
    if not distinct:
        raise _unknown(layout)
    return distinct[0]


def _unknown(layout: str) -> CheckpointError:
    return CheckpointError(f"Cannot tell what is stored as {layout}. Upgrade dstreams.")
