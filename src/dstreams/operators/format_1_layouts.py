"""Format 1 noted a layout as text, in which users' names stand unquoted.

A name may hold any of the text's own marks. So every reading is tried, and the one is taken that
the operator could have written. If several could have been, the layout is refused.
A job that resumes needs no reading: it compares the text with `text_of` its own layout.
"""

import ast
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice, product, repeat, starmap
from typing import NamedTuple, TypeVar

from dstreams.errors import CheckpointError
from dstreams.operators.layouts import (
    Layout,
    StoredAggregate,
    StoredColumn,
    StoredJoin,
    StoredWindow,
)

T = TypeVar("T")

_KIND = re.compile(r"(count|sum|min|max|mean|first|last|fold)\(")
_TYPE = (
    r"(?:integer|float|nested|string|boolean|binary|decimal|null|object|date|time|rows"
    r"|datetime [mun]s|duration [mun]s)"
)
_AGGREGATION = re.compile(
    rf"(.*\]), as ({_TYPE}(?:, {_TYPE})*)(?:, in (final|update) ([-\w ]*))?", re.S
)
_JOIN = re.compile(r"(?:\[(.*\])|rows by (.*)), (\w+) join from (-?\d+) to (-?\d+) ms", re.S)
_END_OF_COLUMN = re.compile(rf" as ({_TYPE})(?:, |\Z)")
_BETWEEN_SIDES = re.compile(rf"( as {_TYPE})\] and \[")


class _Reading(NamedTuple):
    text: str
    name: str | None
    label: str
    kind: str


def text_of(layout: Layout) -> str:
    """What format 1 would have noted for it."""
    names = None if layout.keys is None else [key.name for key in layout.keys]
    types = [key.type for key in layout.keys or ()]
    if join := layout.join:
        sides = (", ".join(f"{c.name} as {c.type}" for c in side) for side in join.sides)
        records = " and ".join(f"[{side}]" for side in sides) or "rows"
        return f"{records} by {names}, {join}"
    if layout.is_for_ever:
        return ""
    if not layout.aggregates:
        return f"rows by {names}" if layout.of_rows else f"{names} as {types}"
    # Without keys, frames are grouped by a constant.
    parts = [*(types or ["integer"]), *(part for one in layout.aggregates for part in one.parts)]
    labels = ", ".join(one.label for one in layout.aggregates)
    text = f"{labels} by {names}, as {'rows' if layout.of_rows else ', '.join(parts)}"
    # The text of a window is fixed, since it is also in the identity of an operator.
    return f"{text}, in {layout.mode} {layout.window}" if layout.window else text


def parse(kind: str, text: str, width: int = 0, side: int = 0) -> Layout:
    """The layout of an operator of this kind.

    Only a stored value tells how many aggregates of rows, or columns of a join's side, the text
    lists. They are left out unless its `width` is given.
    """
    if kind == "joinWithin":
        return _join(text, width, side)
    if kind != "dropDuplicates":
        return _aggregation(text, width)
    if text.startswith("rows by "):
        return Layout(True, _untyped(text.removeprefix("rows by ")))
    names, _, types = text.rpartition(" as ")
    return Layout(False, tuple(map(StoredColumn, ast.literal_eval(names), ast.literal_eval(types))))


def _untyped(listed: str) -> tuple[StoredColumn, ...] | None:
    names = ast.literal_eval(listed)
    return None if names is None else tuple(map(StoredColumn, names))


def _aggregation(text: str, width: int) -> Layout:
    if not (match := _AGGREGATION.fullmatch(text)):
        raise _unknown(text)
    labels, names = _only(text, _before_keys(match[1], ")"))
    of_rows, types, mode = match[2] == "rows", match[2].split(", "), match[3] or ""
    parts = [] if of_rows else types[max(1, len(names)) :]

    def parts_of(kind: str) -> int:
        is_timed = bool(mode) and kind in ("first", "last")
        return 2 if not of_rows and (kind == "mean" or is_timed) else 1

    width = len(parts) or width
    found = _only(text, _aggregate_lists(labels, width, parts_of)) if width else []
    unused = iter(parts)
    aggregates = [
        StoredAggregate(o.label, o.kind, tuple(islice(unused, parts_of(o.kind)))) for o in found
    ]
    keys = map(StoredColumn, names, repeat("") if of_rows else types)
    return Layout(
        of_rows, tuple(keys), tuple(aggregates), _window(match[4]) if mode else None, mode
    )


def _window(text: str) -> StoredWindow:
    lengths = [1000 * int(number) for number in re.findall(r"-?\d+", text)]
    return StoredWindow(gap=lengths[0]) if text.startswith("sessions") else StoredWindow(*lengths)


def _aggregate_lists(
    labels: str, width: int, parts_of: Callable[[str], int]
) -> Iterator[list[StoredAggregate]]:
    """Each way to read the labels as aggregates that are stored in this many parts."""
    pieces = [piece + ")" for piece in labels[:-1].split("), ")]

    @functools.cache
    def from_piece(start: int) -> list[tuple[int, _Reading]]:
        ends = range(start + 1, len(pieces) + 1)
        return [(end, one) for end in ends for one in _readings(", ".join(pieces[start:end]))]

    @functools.cache
    def can_fill(start: int, parts: int) -> bool:
        if start == len(pieces) or parts <= 0:
            return start == len(pieces) and parts == 0
        return any(can_fill(end, parts - parts_of(one.kind)) for end, one in from_piece(start))

    def lists(start: int, parts: int, before: list[_Reading]) -> Iterator[list[_Reading]]:
        if start == len(pieces):
            yield before
        for end, one in from_piece(start):
            left = parts - parts_of(one.kind)
            if can_fill(end, left) and _may_follow(before, one):
                yield from lists(end, left, [*before, one])

    for found in filter(_names_only_repeats, lists(0, width, [])):
        yield [StoredAggregate(one.label, one.kind) for one in found]


def _readings(label: str) -> Iterator[_Reading]:
    for kind in _KIND.finditer(label):
        start = kind.start()
        if not start or label[start - 1] == "=":
            name = label[: start - 1] if start else None
            # The other kinds are stored as their result, so they need not be told apart.
            known = kind[1] if kind[1] in ("mean", "first", "last") else ""
            yield _Reading(label[start:], name, label, known)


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


def _join(text: str, width: int, side: int) -> Layout:
    if not (match := _JOIN.fullmatch(text)):
        raise _unknown(text)
    bound = 1000 * int(match[4]), 1000 * int(match[5]), match[3]
    if match[2]:
        return Layout(True, _untyped(match[2]), join=StoredJoin(*bound))
    both, names = _only(text, _before_keys(match[1], "]"))
    splits = ((both[: m.end(1)], both[m.end() : -1]) for m in _BETWEEN_SIDES.finditer(both))
    texts = _only(text, (pair for pair in splits if all(starmap(_types_of, product(names, pair)))))
    keys = tuple(StoredColumn(name, _only(text, _types_of(name, texts[0]))) for name in names)
    sides: list[tuple[StoredColumn, ...]] = [(), ()]
    if width:
        sides[side] = _only(text, _column_lists(texts[side], width, set(names)))
    return Layout(False, keys, join=StoredJoin(*bound, sides=tuple(sides)))


def _column_lists(side: str, width: int, keys: set[str]) -> Iterator[tuple[StoredColumn, ...]]:
    *inner, last = _END_OF_COLUMN.finditer(side)
    for ends in combinations(inner, width - 1):
        spans = zip([0, *(end.end() for end in ends)], [*ends, last], strict=True)
        columns = tuple(StoredColumn(side[start : end.start()], end[1]) for start, end in spans)
        if keys <= {column.name for column in columns}:
            yield columns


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
