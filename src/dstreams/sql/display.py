"""The text that `show` and `printSchema` print, in Spark's layout."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from dstreams.sql import expressions as e
from dstreams.sql import types as t
from dstreams.sql.kernels.float_text import float_text
from dstreams.sql.kernels.time_text import day_time_text, year_month_text
from dstreams.sql.kernels.zones import zone_named
from dstreams.sql.types import ArrayType, DataType, MapType, StructType

_ESCAPES = str.maketrans(dict(zip("\n\r\t\f\b\v\a", (f"\\{c}" for c in "nrtfbva"), strict=True)))
_LEAST_WIDTH = 3


def as_text(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case float():
            return float_text(value)
        case Decimal():
            return f"{value:f}"
        case datetime():
            text = value.replace(tzinfo=None).isoformat(" ")
            return text.rstrip("0") if value.microsecond else text
        case bytes():
            return f"[{value.hex(' ').upper()}]"
    return str(value)


def literal_text(value: Any, kind: DataType, zone: str) -> str:
    """How a literal appears in the name of a column."""
    if value is None:
        return "NULL"
    match kind:
        case t.TimestampType():
            return f"TIMESTAMP '{as_text(value.astimezone(time_zone(zone)))}'"
        case t.DateType() | t.TimestampNTZType():
            return f"{kind.simpleString().upper()} '{as_text(value)}'"
        case t.FloatType():
            return float_text(value, is_single=True)
        case t.BinaryType():
            return f"X'{value.hex().upper()}'"
        case t.DayTimeIntervalType():
            return day_time_text(value // timedelta(microseconds=1), kind.startField, kind.endField)
        case t.YearMonthIntervalType():
            return year_month_text(value, kind.startField, kind.endField)
    return as_text(value)


def time_zone(name: str) -> tzinfo:
    if (zone := zone_named(name)) is None:
        raise ValueError(f"{name!r} is no time zone. Give a name such as UTC or Europe/Paris.")
    return timezone(timedelta(seconds=zone)) if isinstance(zone, int) else ZoneInfo(zone)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" or c > "\uffff" else 1 for c in text)


def _padding(text: str, width: int) -> str:
    return " " * (width - _width(text))


def _cell(value: Any, limit: int) -> str:
    text = as_text(value).translate(_ESCAPES)
    if not 0 < limit < len(text):
        return text
    return text[:limit] if limit < 4 else text[: limit - 3] + "..."


def table_text(
    names: Sequence[str], rows: Sequence[Sequence[Any]], more: bool, limit: int, vertical: bool
) -> str:
    """`limit` is the most characters in a cell, or 0 for any number."""
    header = [name.translate(_ESCAPES) for name in names]
    cells = [[_cell(value, limit) for value in row] for row in rows]
    lines = _records(header, cells) if vertical else _grid(header, cells, limit > 0)
    text = "".join(line + "\n" for line in lines)
    if vertical and not rows:
        return "(0 rows)"
    return f"{text}only showing top {len(rows)} row{'s' * (len(rows) != 1)}" if more else text


def _grid(header: list[str], cells: list[list[str]], to_right: bool) -> list[str]:
    widths = [max(_LEAST_WIDTH, *map(_width, c)) for c in zip(header, *cells, strict=True)]

    def line(row: list[str]) -> str:
        pairs = zip(row, map(_padding, row, widths), strict=True)
        return "|" + "|".join(pad + text if to_right else text + pad for text, pad in pairs) + "|"

    rule = "+" + "+".join("-" * width for width in widths) + "+"
    return [rule, line(header), rule, *map(line, cells), rule]


def _records(header: list[str], cells: list[list[str]]) -> Iterator[str]:
    left = max([_LEAST_WIDTH, *map(_width, header)])
    right = max([_LEAST_WIDTH, *(_width(cell) for row in cells for cell in row)])
    for number, row in enumerate(cells):
        yield f"-RECORD {number}".ljust(left + right + 5, "-")
        for name, cell in zip(header, row, strict=True):
            yield f" {name}{_padding(name, left)} | {cell}{_padding(cell, right)} "


def schema_text(schema: StructType, levels: int | None) -> str:
    return "".join(line + "\n" for line in ["root", *_branches(schema, " |", levels or math.inf)])


def _branches(kind: DataType, indent: str, levels: float) -> Iterator[str]:
    parts: list[tuple[str, DataType, str, bool]] = []
    if isinstance(kind, StructType):
        parts = [(field.name, field.dataType, "nullable", field.nullable) for field in kind]
    elif isinstance(kind, ArrayType):
        parts = [("element", kind.elementType, "containsNull", kind.containsNull)]
    elif isinstance(kind, MapType):
        parts = [("key", kind.keyType, "", False)]
        parts += [("value", kind.valueType, "valueContainsNull", kind.valueContainsNull)]
    for name, part, flag, is_set in parts if levels > 0 else ():
        label = part.jsonValue() if isinstance(part.jsonValue(), str) else part.typeName()
        yield f"{indent}-- {name}: {label}" + (f" ({flag} = {as_text(is_set)})" if flag else "")
        yield from _branches(part, indent + "    |", levels - 1)


def expression_text(expression: e.Expression) -> str:
    """Roughly as it was written, for messages and `explain`."""
    match expression:
        case e.Attribute():
            return expression.name
        case e.Bound(attribute):
            return attribute.name
        case e.Name(parts):
            return ".".join(parts)
        case e.Star(target):
            return ".".join((*target, "*"))
        case e.Literal(value, kind):
            return literal_text(value, kind, "UTC")
        case e.Option(value):
            return value.simpleString() if isinstance(value, DataType) else str(value)
        case e.Alias(child, names):
            return f"{expression_text(child)} AS {', '.join(names)}"
        case e.SortOrder(child, is_descending, nulls_last):
            direction, nulls = "DESC" if is_descending else "ASC", "LAST" if nulls_last else "FIRST"
            return f"{expression_text(child)} {direction} NULLS {nulls}"
    label = expression.name if isinstance(expression, e.Call) else type(expression).__name__.lower()
    return f"{label}({', '.join(map(expression_text, expression.children()))})"
