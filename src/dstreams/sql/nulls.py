"""`df.na`: dropping, filling and replacing values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from dstreams.sql import types as t
from dstreams.sql.analysis.resolver import Resolver
from dstreams.sql.arguments import as_column
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.expressions import Alias, Attribute, Expression, call
from dstreams.sql.plan.building import cast_to
from dstreams.sql.values import literal

if TYPE_CHECKING:
    from dstreams.sql.dataframe import DataFrame

NOT_GIVEN: Any = object()


def _family(value: Any) -> type[t.DataType]:
    """The types of the columns that a value applies to."""
    if not isinstance(value, bool | int | float | str):
        raise TypeError(f"The value must be a bool, a number or text, and is {value!r}.")
    if isinstance(value, bool | str):
        return t.BooleanType if isinstance(value, bool) else t.StringType
    return t.NumericType


def _without_nan(column: Attribute) -> Expression:
    if column.type not in (t.FLOAT, t.DOUBLE):
        return column
    return call("nanvl", column, cast_to(literal(None), column.type))


class DataFrameNaFunctions:
    def __init__(self, df: DataFrame) -> None:
        self.df = df

    def drop(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> DataFrame:
        if how not in ("any", "all"):
            raise ValueError(f"how is 'any' or 'all', and not {how!r}.")
        names = [subset] if isinstance(subset, str) else subset
        items = self.df.logical_plan.output if names is None else list(map(as_column, names))
        columns = zip(items, self.df.select(*items).schema, strict=True)
        present = [
            call("not", call("or", call("isnull", item), call("isnan", item)))
            if field.dataType in (t.FLOAT, t.DOUBLE)
            else call("isnotnull", item)
            for item, field in columns
        ]
        count = reduce(partial(call, "+"), (cast_to(one, t.INT) for one in present), literal(0))
        least = thresh if thresh is not None else len(present) if how == "any" else 1
        return self.df.filter(call(">=", count, literal(least)))

    def fill(self, value: Any, subset: Any = None) -> DataFrame:
        if isinstance(value, dict):
            fills = dict(zip(self._columns(list(value)), value.values(), strict=True))
            for one in fills.values():
                _family(one)
        else:
            family = _family(value)
            value = float(value) if family is t.NumericType else value
            fills = {
                column: value for column in self._columns(subset) if isinstance(column.type, family)
            }
        return self._changed(
            list(fills),
            lambda c: call("coalesce", _without_nan(c), cast_to(literal(fills[c]), c.type)),
        )

    def replace(self, to_replace: Any, value: Any = NOT_GIVEN, subset: Any = None) -> DataFrame:
        if not isinstance(to_replace, dict):
            if value is NOT_GIVEN:
                raise TypeError("replace needs a value, unless it is given a dict.")
            olds = to_replace if isinstance(to_replace, list | tuple) else [to_replace]
            news = value if isinstance(value, list | tuple) else [value] * len(olds)
            to_replace = dict(zip(olds, news, strict=True))
        families = {_family(one) for one in (*to_replace, *to_replace.values()) if one is not None}
        if len(families) > 1:
            raise ValueError("The old and new values must be all numbers, all text or all bools.")

        def constant(value: Any) -> Expression:
            return literal(
                float(value) if families == {t.NumericType} and value is not None else value
            )

        def replaced(column: Attribute) -> Expression:
            branches = (
                (call("=", column, constant(old)), cast_to(constant(new), column.type))
                for old, new in to_replace.items()
            )
            return call("when", *(part for branch in branches for part in branch), column)

        columns = [c for c in self._columns(subset) if isinstance(c.type, tuple(families))]
        return self._changed(columns, replaced)

    def _columns(self, subset: Any) -> list[Attribute]:
        plan = self.df.logical_plan
        names = ["*"] if subset is None else [subset] if isinstance(subset, str) else subset
        resolver = Resolver(plan, self.df.sparkSession.options)
        found = list(map(resolver.resolve, resolver.expanded(list(map(as_column, names)))))
        columns = [one for one in found if isinstance(one, Attribute)]
        if len(columns) < len(found):
            raise not_in_dstreams("fillna or replace for a field of a struct")
        return columns

    def _changed(
        self, columns: list[Attribute], change: Callable[[Attribute], Expression]
    ) -> DataFrame:
        output = self.df.logical_plan.output
        return self.df.select(*(Alias(change(c), (c.name,)) if c in columns else c for c in output))
