"""The aggregates of `dstreams.agg` for Python records. As in frames, None is passed over."""

import copy
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from dstreams.state.aggregates import Aggregate
from dstreams.state.event_time.row_records import field, itself


class RowAggregate(NamedTuple):
    value_of: Callable[[Any], Any]
    # From the values of some records, and their times, to a partial result.
    of_rows: Callable[[list[Any], Sequence[int]], Any]
    merge: Callable[[Any, Any], Any]
    finish: Callable[[Any], Any] = itself


def for_rows(aggregate: Aggregate) -> RowAggregate:
    column = aggregate.column
    if aggregate.folding:
        zero, add, merge = aggregate.folding
        return RowAggregate(itself, partial(_fold, zero, add), merge)
    if column is None:
        return RowAggregate(_one, _count, operator.add)
    if not (isinstance(column, str) or callable(column)):
        raise TypeError(
            f"On a DStream, agg.{aggregate.kind} takes the name of a field or a function of the "
            f"record, not {type(column).__name__}."
        )
    value_of = partial(field, column) if isinstance(column, str) else column
    return RowAggregate(value_of, *_FUNCTIONS[aggregate.kind])


def _one(record: Any) -> int:
    return 1


def _fold(zero: Any, add: Callable[[Any, Any], Any], records: list[Any], _: Any) -> Any:
    return reduce(add, records, copy.deepcopy(zero))


def _present(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _count(values: list[Any], _: Any) -> int:
    return len(_present(values))


def _sum(values: list[Any], _: Any) -> Any:
    return sum(_present(values))


def _extreme(pick: Callable[..., Any], values: Sequence[Any], _: Any = None) -> Any:
    present = _present(values)
    # No NaN compares with anything, so it is the result only if there is nothing else.
    return pick([value for value in present if value == value] or present, default=None)


def _extreme_of_two(pick: Callable[..., Any], left: Any, right: Any) -> Any:
    return _extreme(pick, (left, right))


def _sum_and_count(values: list[Any], _: Any) -> tuple[Any, int]:
    present = _present(values)
    return sum(present), len(present)


def _add_pairs(left: tuple[Any, int], right: tuple[Any, int]) -> tuple[Any, int]:
    return left[0] + right[0], left[1] + right[1]


def _mean(total: tuple[Any, int]) -> Any:
    return total[0] / total[1] if total[1] else None


_time, _value = operator.itemgetter(0), operator.itemgetter(1)


def _first(values: list[Any], times: Sequence[int]) -> Any:
    return min(zip(times, values, strict=True), key=_time)


def _last(values: list[Any], times: Sequence[int]) -> Any:
    return max(zip(reversed(times), reversed(values), strict=True), key=_time)


def _earlier(left: Any, right: Any) -> Any:
    return right if right[0] < left[0] else left


def _later(left: Any, right: Any) -> Any:
    return left if right[0] < left[0] else right


_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "count": (_count, operator.add),
    "sum": (_sum, operator.add),
    "min": (partial(_extreme, min), partial(_extreme_of_two, min)),
    "max": (partial(_extreme, max), partial(_extreme_of_two, max)),
    "mean": (_sum_and_count, _add_pairs, _mean),
    "first": (_first, _earlier, _value),
    "last": (_last, _later, _value),
}
