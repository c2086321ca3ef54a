"""What `groupBy` returns."""

from copy import copy
from typing import Any, Self

from sqlglot import exp

from dstreams.sql.display import as_text
from dstreams.sql.duck.columns import Column, call_function, named
from dstreams.sql.duck.labels import label
from dstreams.sql.types import NumericType


class GroupedData:
    def __init__(self, frame: Any, keys: list[Any], method: str = "groupBy") -> None:
        self._method = method
        self._frame = frame
        self._keys, self._key_names = frame._outputs(keys)
        self._pivot: tuple[Any, list[Any]] | None = None

    def agg(self, *exprs: Any) -> Any:
        given: Any = exprs
        if len(exprs) == 1 and isinstance(exprs[0], dict):
            given = [self._applied(function, name) for name, function in exprs[0].items()]
        columns, names = self._frame._outputs(self._pivoted(given) if self._pivot else given)
        grouped = getattr(self._frame._plan, self._method)(*self._keys)
        return self._frame._next(grouped.agg(*columns), [*self._key_names, *names])

    def count(self) -> Any:
        return self.agg(named(self._applied("count", "*"), "count"))

    def sum(self, *cols: str) -> Any:
        return self._of_numbers("sum", cols)

    def avg(self, *cols: str) -> Any:
        return self._of_numbers("avg", cols)

    mean = avg

    def min(self, *cols: str) -> Any:
        return self._of_numbers("min", cols)

    def max(self, *cols: str) -> Any:
        return self._of_numbers("max", cols)

    def pivot(self, pivot_col: str, values: list[Any] | None = None) -> Self:
        if values is None:
            found = self._frame.select(pivot_col).distinct().orderBy(pivot_col)
            values = [row[0] for row in found.collect()]
        pivoted = copy(self)
        pivoted._pivot = self._frame._column(pivot_col), values
        return pivoted

    def _applied(self, function: str, name: str) -> Any:
        return call_function(function.lower(), (self._frame._column(name),), {})

    def _of_numbers(self, function: str, names: tuple[str, ...]) -> Any:
        chosen = names or [
            f.name for f in self._frame.schema if isinstance(f.dataType, NumericType)
        ]
        return self.agg(*(self._applied(function, name) for name in chosen))

    def _pivoted(self, columns: Any) -> list[Any]:
        """Each aggregate once for each value, over the rows that have that value."""
        assert self._pivot
        key, values = self._pivot
        result = []
        for value in values:
            matches = key.eqNullSafe(call_function("lit", (value,), {})).expression
            title = "null" if value is None else as_text(value)
            for column in columns:
                node = column.column_expression.transform(_filtered, exp.Where(this=matches))
                # As in Spark, a count of no rows is null here.
                any_rows = _filtered(exp.Count(this=exp.Star()), exp.Where(this=matches)) > 0
                name = f"{title}_{label(column.expression)}" if len(columns) > 1 else title
                result.append(named(Column(exp.case().when(any_rows, node)), name))
        return result


def _filtered(node: Any, where: Any) -> Any:
    if not isinstance(node, exp.AggFunc):
        return node
    return exp.Filter(this=node.copy(), expression=where.copy())
