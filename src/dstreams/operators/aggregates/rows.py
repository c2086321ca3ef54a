"""The aggregates of `dstreams.agg` for Python records."""

import copy
import operator
from collections.abc import Callable, Iterable
from datetime import date
from functools import partial, reduce
from typing import Any, NamedTuple

from dstreams.operators.aggregates.aggregate import Aggregate
from dstreams.operators.aggregates.kinds import KINDS, Groups, unchanged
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
    finish: Callable[[Any], Any] = unchanged
    adds: bool = False


def for_rows(aggregate: Aggregate) -> RowAggregate:
    column = aggregate.column
    if aggregate.folding:
        zero, add, merge = aggregate.folding
        return RowAggregate(None, None, partial(_folds, zero, add), merge)
    if column is None:
        return RowAggregate(None, None, Groups.sizes, operator.add)
    if not (isinstance(column, str) or callable(column)):
        raise TypeError(
            f"On a DStream, agg.{aggregate.kind} takes the name of a field or a function of the "
            f"record, not {type(column).__name__}."
        )
    kind = KINDS[aggregate.kind]
    name, value_of = (column, partial(field, column)) if isinstance(column, str) else (None, column)
    return RowAggregate(name, value_of, kind.of_groups, kind.merge, kind.finish, kind.adds)


def _folds(zero: Any, add: Callable[[Any, Any], Any], groups: Groups) -> Iterable[Any]:
    return [reduce(add, records, copy.deepcopy(zero)) for records in groups.of(groups.values)]
