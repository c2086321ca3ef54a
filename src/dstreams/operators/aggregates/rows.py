"""The aggregates of `dstreams.agg` for Python records."""

import copy
import operator
from collections.abc import Callable, Iterable
from datetime import date
from functools import partial, reduce
from typing import Any, NamedTuple

from dstreams.operators.aggregates.aggregate import Aggregate, kind_named
from dstreams.operators.aggregates.kinds import AggregateKind, Groups
from dstreams.operators.aggregates.lists import Top
from dstreams.operators.event_time.row_records import field

# Where `+` would fail, or join them.
NOT_SUMMABLE = (str, bytes, list, tuple, dict, set, date)


class RowAggregate(NamedTuple):
    # The field that it takes, if it takes one by name.
    name: str | None
    # None if it takes the whole record.
    value_of: Callable[[Any], Any] | None
    # The partial result of each group.
    of_groups: Callable[[Groups], Iterable[Any]]
    merge: Callable[[Any, Any], Any]
    # None if the partial result is the result.
    finish: Callable[[Any], Any] | None = None
    adds: bool = False


def for_rows(aggregate: Aggregate) -> RowAggregate:
    column, kind = aggregate.column, kind_named(aggregate.kind, aggregate.amount)
    if kind is None:
        zero, add, merge = aggregate.folding
        return RowAggregate(None, None, partial(_folds, zero, add), merge)
    if column is None:
        return RowAggregate(None, None, Groups.sizes, operator.add)
    name, value_of = column if isinstance(column, str) else None, _getter(kind.name, column)
    if isinstance(kind, Top):
        picked = None if aggregate.picked is None else _getter(kind.name, aggregate.picked)
        name, value_of = None, partial(_ranked, value_of, picked)
    finish = None if type(kind).finish is AggregateKind.finish else kind.finish
    return RowAggregate(name, value_of, kind.of_groups, kind.merge, finish, kind.adds)


def _getter(kind: str, column: Any) -> Callable[[Any], Any]:
    if not (isinstance(column, str) or callable(column)):
        raise TypeError(
            f"On a DStream, agg.{kind} takes the name of a field or a function of the "
            f"record, not {type(column).__name__}."
        )
    return partial(field, column) if isinstance(column, str) else column


def _ranked(rank: Callable[[Any], Any], picked: Callable[[Any], Any] | None, record: Any) -> Any:
    return rank(record), picked(record) if picked else record


def _folds(zero: Any, add: Callable[[Any, Any], Any], groups: Groups) -> Iterable[Any]:
    return [reduce(add, records, copy.deepcopy(zero)) for records in groups.of(groups.values)]
