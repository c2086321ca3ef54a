"""The operators, functions and methods that have no side effects on plain data."""

import datetime
import json
import math
import operator
import re
from collections.abc import Callable
from typing import Any

BINARY: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "is": operator.is_,
    "in": lambda item, container: item in container,
}
UNARY: dict[str, Callable[..., Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "not": operator.not_,
}

FUNCTIONS = frozenset(
    {
        *(abs, all, any, ascii, bin, bool, chr, divmod, float, format, frozenset, hex, int),
        *(isinstance, len, list, max, min, ord, pow, range, repr, round, set, sorted, str, sum),
        *(tuple, dict, bytes, bytes.decode),
        *(operator.abs, operator.concat, operator.contains, operator.truth),
        *(re.compile, re.findall, re.fullmatch, re.match, re.search, re.split, re.sub),
        *(datetime.date, datetime.datetime, datetime.timedelta, datetime.date.fromisoformat),
        *(datetime.datetime.fromisoformat, datetime.datetime.fromtimestamp),
        *(datetime.datetime.strptime, json.dumps),
        *(value for name, value in vars(math).items() if callable(value) and name[0] != "_"),
    }
)

SPLITS = frozenset({"split", "rsplit", "splitlines"})
# These give an immutable value, so two equal calls can be made one.
REPEATABLE_METHODS = frozenset(
    {"strip", "lstrip", "rstrip", "lower", "upper", "partition", "rpartition", "decode"}
)
METHODS = frozenset(
    {
        *(name for name in dir(str) if name[0] != "_"),
        *("decode", "hex", "get", "keys", "values", "items", "is_integer", "bit_length"),
        *("findall", "fullmatch", "match", "search", "sub", "group", "groups", "groupdict"),
        *("start", "end", "span"),
        *("date", "time", "strftime", "isoformat", "timestamp", "weekday", "total_seconds"),
    }
)
