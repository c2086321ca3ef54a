"""Reads what a user gives to a function or method as an expression."""

import re
from typing import Any

from dstreams.sql.errors import AnalysisException
from dstreams.sql.expressions import Call, Expression, Name, Star
from dstreams.sql.values import literal

_PART = r"`(?:[^`]|``)*`|[^.`]+"


class HoldsExpression:
    """The base of `Column`, whose every other attribute name is a field of its value."""

    def __init__(self, expression: Expression) -> None:
        self.__expression__ = expression


def parse_name(text: str) -> Name | Star:
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", text):
        raise AnalysisException(
            f"[INVALID_ATTRIBUTE_NAME_SYNTAX] {text!r} is not a column's name. Put a name that "
            "has dots or backticks between backticks."
        )
    parts = re.findall(_PART, text)
    names = tuple(part[1:-1].replace("``", "`") if part[0] == "`" else part for part in parts)
    return Star(names[:-1]) if parts[-1] == "*" else Name(names)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def as_column(given: Any) -> Expression:
    """Text is the name of a column."""
    return parse_name(given) if isinstance(given, str) else as_literal(given)


def as_literal(given: Any) -> Expression:
    """Text is a value."""
    if isinstance(given, HoldsExpression):
        return given.__expression__
    if isinstance(given, list):
        return Call("array", tuple(map(as_literal, given)))
    return given if isinstance(given, Expression) else literal(given)


def flattened(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """Several arguments may also be given as one list."""
    is_list = len(given) == 1 and isinstance(given[0], list | tuple | set)
    return tuple(given[0]) if is_list else given
