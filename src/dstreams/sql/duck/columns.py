"""Columns and functions are SQLFrame's, taught our types and Spark's names and literals."""

import math
import re
import sys
from collections.abc import Callable
from typing import Any

from sqlframe.base import functions as all_functions
from sqlframe.duckdb import Column, Window, WindowSpec, functions
from sqlglot import exp

from dstreams.sql.duck.dialect import keep_spelling, parse
from dstreams.sql.duck.labels import LABEL, label
from dstreams.sql.duck.planner import planner
from dstreams.sql.duck.plans import identifier
from dstreams.sql.duck.schemas import type_text
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.extra import load
from dstreams.sql.types import DataType

__all__ = ["Column", "Window", "WindowSpec"]

_NAME_PART = re.compile(r"`((?:[^`]|``)*)`|([^.]+)")
_LABELS = {"mean": "avg({})", "countDistinct": "count(DISTINCT {})", "explode": "col"}
_LABELS["count_distinct"] = _LABELS["countDistinct"]


def flat(values: tuple[Any, ...]) -> list[Any]:
    """Columns may be given one by one, or as a list."""
    return list(values[0] if values and isinstance(values[0], list | tuple) else values)


def column_at(*path: str) -> Any:
    """The column with exactly this name, or after the name of its table or struct."""
    parts = [exp.Star() if part == "*" else identifier(part) for part in path]
    node: Any = exp.Column(this=parts[:2][-1], table=parts[0] if parts[1:] else None)
    for part in parts[2:]:
        node = exp.Dot(this=node, expression=part)
    node.meta["display_name"] = path[-1]
    return Column(exp.Star() if path == ("*",) else node)


def to_column(value: Any) -> Any:
    """Text is a name, in which only dots and backticks mean anything."""
    if not isinstance(value, str):
        return value if isinstance(value, Column) else Column(value)
    parts = [plain or quoted.replace("``", "`") for quoted, plain in _NAME_PART.findall(value)]
    return column_at(*parts or [value])


def named(column: Any, name: str | None = None) -> Any:
    """The column under an alias, by default the one that Spark would give it."""
    name = label(column.expression) if name is None else name
    node = exp.Alias(this=column.column_expression.copy(), alias=identifier(name))
    node.meta["display_name"] = name
    return Column(node)


def call_function(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if name in ("udf", "from_json"):
        return getattr(load("udf"), name)(*arguments, **keywords)
    if name in _OWN:
        return _OWN[name](*arguments, *keywords.values())
    if not hasattr(functions, name):
        raise not_in_dstreams(f"pyspark.sql.functions.{name}")
    given = [type_text(value) if isinstance(value, DataType) else value for value in arguments]
    result = getattr(functions, name)(*given, **keywords)
    node = result.expression
    if isinstance(node, exp.Alias) and re.fullmatch(r"\w+__\w*__", node.alias):
        result = Column(node.this.pop())  # Without the name that SQLFrame made up.
        if name not in ("lit", "when"):
            parts = ", ".join(
                label(a.expression) if isinstance(a, Column) else str(a) for a in given
            )
            text = _LABELS.get(name, name + "({})").format(parts)
            result.expression.meta[LABEL] = "count(1)" if text == "count(*)" else text
    return result


def _expr(text: str) -> Any:
    node = parse(text)
    node.meta["display_name"] = label(node)
    return Column(node)


def _struct(*columns: Any) -> Any:
    fields = []
    for column in map(to_column, flat(columns)):
        name = keep_spelling(exp.to_identifier(label(column.expression), quoted=True))
        fields.append(exp.PropertyEQ(this=name, expression=column.column_expression.copy()))
    return Column(exp.Struct(expressions=fields))


_OWN: dict[str, Callable[..., Any]] = {
    "broadcast": lambda df: df,
    "col": to_column,
    "column": to_column,
    "expr": _expr,
    "struct": _struct,
}


def _cast(column: Any, dataType: Any, dialect: Any = None) -> Any:
    kind = type_text(dataType) if isinstance(dataType, DataType) else dataType
    return _sqlframe_cast(column, kind, dialect)


def _literal(cls: Any, value: Any) -> Any:
    if not isinstance(value, float):
        return _sqlframe_literal(value)
    if not math.isfinite(value):
        return cls(exp.cast(exp.Literal.string(str(value)), "double"))
    # Without an exponent, 1.5 is a decimal in SQL.
    digits = repr(abs(float(value)))
    number = exp.Literal(this=digits if "e" in digits else digits + "e0", is_string=False)
    return cls(exp.Neg(this=number) if value < 0 else number)


def _refuse_truth(column: Any) -> bool:
    if sys._getframe(1).f_globals["__name__"].startswith(("sqlframe.", "sqlglot.")):
        return True  # Their way to ask whether a column was given.
    raise ValueError("A Column is not true or false. Write &, | and ~ for `and`, `or` and `not`.")


planner()
_sqlframe_cast, _sqlframe_literal = Column.cast, Column._lit
_CHANGES: list[tuple[Any, str, Any]] = [
    (Column, "cast", _cast),
    (Column, "astype", _cast),
    (Column, "__bool__", _refuse_truth),
    (Column, "_lit", classmethod(_literal)),
    (functions, "col", to_column),
    (all_functions, "col", to_column),
]
for _change in _CHANGES:
    setattr(*_change)
