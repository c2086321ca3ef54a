"""`df.na`. Spark applies a value only to columns of its own kind, and counts NaN as missing."""

import operator
from functools import reduce
from typing import Any

from dstreams.sql import types as t
from dstreams.sql.duck.columns import call_function, column_at


def _call(name: str, *arguments: Any) -> Any:
    return call_function(name, arguments, {})


def _suits(value: Any, field: t.StructField) -> bool:
    if isinstance(value, bool):
        return isinstance(field.dataType, t.BooleanType | t.NullType)
    wanted = t.StringType if isinstance(value, str) else t.NumericType
    return isinstance(field.dataType, (wanted, t.NullType))


def _constant(value: Any, field: t.StructField) -> Any:
    if isinstance(field.dataType, t.NullType):
        return _call("lit", value)
    is_whole = isinstance(field.dataType, t.ByteType | t.ShortType | t.IntegerType | t.LongType)
    if is_whole and isinstance(value, float) and not value.is_integer():
        raise ValueError(f"Column {field.name!r} holds integers, so it cannot hold {value}.")
    return _call("lit", value).cast(field.dataType)


def _is_missing(field: t.StructField) -> Any:
    column = column_at(field.name)
    if isinstance(field.dataType, t.FloatType | t.DoubleType):
        return column.isNull() | _call("isnan", column)
    return column.isNull()


class DataFrameNaFunctions:
    def __init__(self, df: Any) -> None:
        self.df = df

    def _fields(self, subset: Any) -> list[t.StructField]:
        return list((self.df if subset is None else self.df.select(subset)).schema)

    def drop(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> Any:
        if how not in ("any", "all"):
            raise ValueError(f"how is 'any' or 'all', not {how!r}.")
        fields = self._fields(subset)
        needed = thresh if thresh is not None else len(fields) if how == "any" else 1
        present = reduce(operator.add, [(~_is_missing(field)).cast("int") for field in fields])
        return self.df.filter(present >= needed)

    def fill(self, value: Any, subset: Any = None) -> Any:
        if isinstance(value, dict):
            pairs = list(zip(self._fields(list(value)), value.values(), strict=True))
        else:
            pairs = [(field, value) for field in self._fields(subset) if _suits(value, field)]
        filled = {
            f.name: _call("when", _is_missing(f), _constant(v, f)).otherwise(column_at(f.name))
            for f, v in pairs
        }
        return self.df.withColumns(filled)

    def replace(self, to_replace: Any, value: Any = None, subset: Any = None) -> Any:
        if not isinstance(to_replace, dict):
            old = to_replace if isinstance(to_replace, list | tuple) else [to_replace]
            new = value if isinstance(value, list | tuple) else [value] * len(old)
            to_replace = dict(zip(old, new, strict=True))
        changed: dict[str, Any] = {}
        for field in self._fields(subset):
            column = column_at(field.name)
            for before, after in to_replace.items():
                if _suits(before, field):
                    case = _call("when", column == _call("lit", before), _constant(after, field))
                    changed[field.name] = case.otherwise(changed.get(field.name, column))
        return self.df.withColumns(changed)
