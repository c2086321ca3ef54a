"""`Window`: which rows a function sees, for each row."""

from dataclasses import dataclass, replace
from typing import Any

from dstreams.sql.arguments import as_column, flattened
from dstreams.sql.expressions import Bounds, Expression, SortOrder

_FIRST, _LAST = -(2**63), 2**63 - 1


def as_order(expression: Expression) -> SortOrder:
    return expression if isinstance(expression, SortOrder) else SortOrder(expression)


def _bounds(is_range: bool, start: int, end: int) -> Bounds:
    return Bounds(is_range, None if start <= -_LAST else start, None if end >= _LAST else end)


@dataclass(frozen=True)
class WindowSpec:
    partition: tuple[Expression, ...] = ()
    order: tuple[SortOrder, ...] = ()
    bounds: Bounds | None = None

    def partitionBy(self, *cols: Any) -> "WindowSpec":
        return replace(self, partition=tuple(map(as_column, flattened(cols))))

    def orderBy(self, *cols: Any) -> "WindowSpec":
        return replace(self, order=tuple(as_order(as_column(one)) for one in flattened(cols)))

    def rowsBetween(self, start: int, end: int) -> "WindowSpec":
        return replace(self, bounds=_bounds(False, start, end))

    def rangeBetween(self, start: int, end: int) -> "WindowSpec":
        return replace(self, bounds=_bounds(True, start, end))


class Window:
    unboundedPreceding, unboundedFollowing, currentRow = _FIRST, _LAST, 0

    partitionBy = WindowSpec().partitionBy
    orderBy = WindowSpec().orderBy
    rowsBetween = WindowSpec().rowsBetween
    rangeBetween = WindowSpec().rangeBetween
