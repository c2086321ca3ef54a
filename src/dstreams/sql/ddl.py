"""Reads types and schemas from text. It stands alone so that a schema needs no SQL parser."""

import re
from collections import deque

from dstreams.sql import types as t
from dstreams.sql.errors import ParseException, not_in_dstreams

_TOKEN = re.compile(r"""`(?:[^`]|``)*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\w+|\S""")
_SIMPLE: dict[str, t.DataType] = {
    name: kind
    for kind, names in {
        t.VOID: "void",
        t.STRING: "string",
        t.BINARY: "binary",
        t.BOOLEAN: "boolean",
        t.BYTE: "tinyint byte",
        t.SHORT: "smallint short",
        t.INT: "int integer",
        t.LONG: "bigint long",
        t.FLOAT: "float real",
        t.DOUBLE: "double",
        t.DATE: "date",
        t.TIMESTAMP: "timestamp timestamp_ltz",
        t.TIMESTAMP_NTZ: "timestamp_ntz",
    }.items()
    for name in names.split()
}
MOST_DIGITS = 38


def parse_type(text: str) -> t.DataType:
    """One type, or a list of fields, which is a struct."""
    try:
        reader = _Reader(text)
        kind = reader.type()
        reader.expect("")
    except (ParseException, NotImplementedError):
        if len(_TOKEN.findall(text)) < 2:
            raise
        kind = _Reader(text).fields(end="")
    return kind


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = deque[str](_TOKEN.findall(text))

    def type(self) -> t.DataType:
        match word := self._next().lower():
            case "array":
                self.expect("<")
                element = self.type()
                self.expect(">")
                return t.ArrayType(element)
            case "map":
                self.expect("<")
                key = self.type()
                self.expect(",")
                value = self.type()
                self.expect(">")
                return t.MapType(key, value)
            case "struct":
                self.expect("<")
                return t.StructType() if self._takes(">") else self.fields(end=">")
            case "decimal" | "dec" | "numeric":
                return self._decimal()
            case "varchar" | "char":
                self.expect("(")
                self._number()
                self.expect(")")
                return t.STRING
            case "interval":
                return self._interval()
            case "variant" | "time" | "geometry" | "geography":
                raise not_in_dstreams(f"the type {word}")
        if word not in _SIMPLE:
            raise self._error(f"{word!r} is not a type")
        return _SIMPLE[word]

    def fields(self, end: str) -> t.StructType:
        fields = [self._field()]
        while self._takes(","):
            fields.append(self._field())
        self.expect(end)
        return t.StructType(fields)

    def expect(self, token: str) -> None:
        if not self._takes(token):
            raise self._error(f"{token or 'the end'} should come where {self._next()!r} is")

    def _field(self) -> t.StructField:
        name = self._next()
        if name.startswith("`"):
            name = name[1:-1].replace("``", "`")
        elif not re.fullmatch(r"\w+", name):
            raise self._error(f"a name should come where {name!r} is")
        self._takes(":")
        field = t.StructField(name, self.type())
        if self._takes("not"):
            self.expect("null")
            field.nullable = False
        if self._takes("comment"):
            field.metadata["comment"] = self._next()[1:-1]
        return field

    def _decimal(self) -> t.DecimalType:
        if not self._takes("("):
            return t.DecimalType()
        precision = self._number()
        scale = self._number() if self._takes(",") else 0
        self.expect(")")
        if not scale <= precision <= MOST_DIGITS:
            raise self._error(f"a decimal has up to {MOST_DIGITS} digits, its scale among them")
        return t.DecimalType(precision, scale)

    def _interval(self) -> t.DataType:
        for kind in (t.DayTimeIntervalType, t.YearMonthIntervalType):
            for start, unit in enumerate(kind.units):
                if self._takes(unit):
                    last = self._next().lower() if self._takes("to") else unit
                    if last not in kind.units[start:]:
                        raise self._error(f"an interval cannot run from {unit} to {last}")
                    return kind(start, kind.units.index(last))
        return t.CalendarIntervalType()

    def _number(self) -> int:
        if not (token := self._next()).isdecimal():
            raise self._error(f"a number should come where {token!r} is")
        return int(token)

    def _next(self) -> str:
        return self._tokens.popleft() if self._tokens else ""

    def _takes(self, token: str) -> bool:
        if is_next := (self._tokens[0].lower() if self._tokens else "") == token:
            self._next()
        return is_next

    def _error(self, problem: str) -> ParseException:
        return ParseException(f"[PARSE_SYNTAX_ERROR] In the type {self._text!r}, {problem}.")
