"""The aggregates of `dstreams.agg` for Python records. As in frames, None is passed over."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import partial, reduce
from typing import Any, NamedTuple

from dstreams.operators.aggregates.aggregate import Aggregate
from dstreams.operators.event_time.row_records import field, itself

# Where `+` would fail, or join them.
NOT_SUMMABLE = (str, bytes, list, tuple, dict, set, date)
_NUMBERS = frozenset({int, float})


class Groups(NamedTuple):
    """The values and times of some records, with those of each group side by side."""

    values: list[Any]
    times: Callable[[], list[int]]
    slices: list[slice]

    def of(self, column: Sequence[Any]) -> Iterator[Any]:
        return map(column.__getitem__, self.slices)


class RowAggregate(NamedTuple):
    # The field that it takes, if it takes one by name.
    name: str | None
    # None if it takes the whole record.
    value_of: Callable[[Any], Any] | None
    # The partial result of each group.
    of_groups: Callable[[Groups], Iterable[Any]]
    merge: Callable[[Any, Any], Any]
    finish: Callable[[Any], Any] = itself
    adds: bool = False


def for_rows(aggregate: Aggregate) -> RowAggregate:
    column = aggregate.column
    if aggregate.folding:
        zero, add, merge = aggregate.folding
        return RowAggregate(None, None, partial(_folds, zero, add), merge)
    if column is None:
        return RowAggregate(None, None, _sizes, operator.add)
    if not (isinstance(column, str) or callable(column)):
        raise TypeError(
            f"On a DStream, agg.{aggregate.kind} takes the name of a field or a function of the "
            f"record, not {type(column).__name__}."
        )
    if isinstance(column, str):
        return RowAggregate(column, partial(field, column), *_FUNCTIONS[aggregate.kind])
    return RowAggregate(None, column, *_FUNCTIONS[aggregate.kind])


def _folds(zero: Any, add: Callable[[Any, Any], Any], groups: Groups) -> Iterable[Any]:
    return [reduce(add, records, copy.deepcopy(zero)) for records in groups.of(groups.values)]


def _sizes(groups: Groups) -> Iterable[int]:
    return map(len, groups.of(groups.values))


def _are_numbers(values: Sequence[Any]) -> bool:
    return _NUMBERS.issuperset(map(type, values))


def _present(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _counts(groups: Groups) -> Iterable[int]:
    if _are_numbers(groups.values):
        return _sizes(groups)
    return map(len, map(_present, groups.of(groups.values)))


def _sums(groups: Groups) -> Iterable[Any]:
    return map(sum if _are_numbers(groups.values) else _sum, groups.of(groups.values))


def _sum(values: Sequence[Any]) -> Any:
    return reduce(_plus, _present(values), 0)


def _plus(left: Any, right: Any) -> Any:
    # The sum of nothing is 0, which cannot be added to a timedelta.
    if isinstance(left, timedelta) or isinstance(right, timedelta):
        return (left or timedelta()) + (right or timedelta())
    return _widened(left) + _widened(right)


def _widened(value: Any) -> Any:
    """NumPy adds in the width of its operands, and wraps. Python's own numbers do not."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind not in ("b", "i", "u", "f"):
        return value
    if not value.ndim:
        return value.item()
    return value.astype(float if kind == "f" else object)


def _extremes(pick: Callable[..., Any], groups: Groups) -> Iterable[Any]:
    values = groups.values
    is_ordered = _are_numbers(values) and all(map(operator.eq, values, values))
    return map(pick if is_ordered else partial(_extreme, pick), groups.of(values))


def _extreme(pick: Callable[..., Any], values: Sequence[Any]) -> Any:
    present = _present(values)
    # No NaN compares with anything, so it is the result only if there is nothing else.
    return pick([value for value in present if value == value] or present, default=None)


def _extreme_of_two(pick: Callable[..., Any], left: Any, right: Any) -> Any:
    return _extreme(pick, (left, right))


def _sums_and_counts(groups: Groups) -> Iterable[tuple[Any, int]]:
    return zip(_sums(groups), _counts(groups), strict=True)


def _add_pairs(left: tuple[Any, int], right: tuple[Any, int]) -> tuple[Any, int]:
    return _plus(left[0], right[0]), left[1] + right[1]


def _mean(total: tuple[Any, int]) -> Any:
    return total[0] / total[1] if total[1] else None


_time, _value = operator.itemgetter(0), operator.itemgetter(1)


def _timed(groups: Groups) -> Iterator[list[tuple[int, Any]]]:
    return groups.of(list(zip(groups.times(), groups.values, strict=True)))


def _firsts(groups: Groups) -> Iterable[Any]:
    return map(partial(min, key=_time), _timed(groups))


def _lasts(groups: Groups) -> Iterable[Any]:
    return map(partial(max, key=_time), map(reversed, _timed(groups)))


def _earlier(left: Any, right: Any) -> Any:
    return right if right[0] < left[0] else left


def _later(left: Any, right: Any) -> Any:
    return left if right[0] < left[0] else right


_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "count": (_counts, operator.add),
    "sum": (_sums, _plus, itself, True),
    "min": (partial(_extremes, min), partial(_extreme_of_two, min)),
    "max": (partial(_extremes, max), partial(_extreme_of_two, max)),
    "mean": (_sums_and_counts, _add_pairs, _mean, True),
    "first": (_firsts, _earlier, _value),
    "last": (_lasts, _later, _value),
}
