"""Spark SQL's types, and reading them from text. Declaring a schema needs no SQL parser."""

import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from dstreams.sql.errors import ParseException, not_in_dstreams


class DataType:
    _sql_name: ClassVar[str] = ""

    @classmethod
    def typeName(cls) -> str:
        return cls.__name__.removesuffix("Type").lower()

    def simpleString(self) -> str:
        return self._sql_name or self.typeName()

    def jsonValue(self) -> Any:
        return self.typeName()

    def json(self) -> str:
        return json.dumps(self.jsonValue(), separators=(",", ":"), sort_keys=True)

    @classmethod
    def fromDDL(cls, ddl: str) -> "DataType":
        return as_type(ddl)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.simpleString())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class NullType(DataType):
    @classmethod
    def typeName(cls) -> str:
        return "void"


class AtomicType(DataType): ...


class StringType(AtomicType): ...


class BinaryType(AtomicType): ...


class BooleanType(AtomicType): ...


class DateType(AtomicType): ...


class TimestampType(AtomicType): ...


class TimestampNTZType(AtomicType):
    @classmethod
    def typeName(cls) -> str:
        return "timestamp_ntz"


class _Interval(AtomicType):
    units: ClassVar[tuple[str, ...]]

    def __init__(self, startField: int | None = None, endField: int | None = None) -> None:
        if endField is None:
            endField = len(self.units) - 1 if startField is None else startField
        self.startField = startField or 0
        self.endField = endField
        if not 0 <= self.startField <= self.endField < len(self.units):
            raise ValueError(f"An interval cannot run from field {startField} to {endField}.")

    def simpleString(self) -> str:
        ends = dict.fromkeys((self.units[self.startField], self.units[self.endField]))
        return f"interval {' to '.join(ends)}"

    def jsonValue(self) -> Any:
        return self.simpleString()


class DayTimeIntervalType(_Interval):
    DAY, HOUR, MINUTE, SECOND = range(4)
    units = ("day", "hour", "minute", "second")


class YearMonthIntervalType(_Interval):
    YEAR, MONTH = range(2)
    units = ("year", "month")


class CalendarIntervalType(DataType):
    @classmethod
    def typeName(cls) -> str:
        return "interval"


class NumericType(AtomicType): ...


class IntegralType(NumericType): ...


class FractionalType(NumericType): ...


class ByteType(IntegralType):
    _sql_name = "tinyint"


class ShortType(IntegralType):
    _sql_name = "smallint"


class IntegerType(IntegralType):
    _sql_name = "int"


class LongType(IntegralType):
    _sql_name = "bigint"


class FloatType(FractionalType): ...


class DoubleType(FractionalType): ...


@dataclass(eq=False, repr=False)
class DecimalType(FractionalType):
    precision: int = 10
    scale: int = 0

    def simpleString(self) -> str:
        return f"decimal({self.precision},{self.scale})"

    def jsonValue(self) -> Any:
        return self.simpleString()

    def __repr__(self) -> str:
        return f"DecimalType({self.precision},{self.scale})"


class _Composite(DataType):
    def jsonValue(self) -> Any:
        parts = {k: v.jsonValue() if isinstance(v, DataType) else v for k, v in vars(self).items()}
        return {"type": self.typeName(), **parts}


@dataclass(eq=False, repr=False)
class ArrayType(_Composite):
    elementType: DataType
    containsNull: bool = True

    def simpleString(self) -> str:
        return f"array<{self.elementType.simpleString()}>"


@dataclass(eq=False, repr=False)
class MapType(_Composite):
    keyType: DataType
    valueType: DataType
    valueContainsNull: bool = True

    def simpleString(self) -> str:
        return f"map<{self.keyType.simpleString()},{self.valueType.simpleString()}>"


class StructField(DataType):
    def __init__(
        self,
        name: str,
        dataType: DataType,
        nullable: bool = True,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(dataType, DataType):
            raise TypeError(f"Field {name!r} needs a type such as StringType(), not {dataType!r}.")
        self.name = name
        self.dataType = dataType
        self.nullable = nullable
        self.metadata = metadata or {}

    def simpleString(self) -> str:
        return f"{self.name}:{self.dataType.simpleString()}"

    def jsonValue(self) -> Any:
        parts = {"name": self.name, "nullable": self.nullable, "metadata": self.metadata}
        return {**parts, "type": self.dataType.jsonValue()}

    @classmethod
    def fromJson(cls, json: dict[str, Any]) -> Self:
        kind = _from_json(json["type"])
        return cls(json["name"], kind, json.get("nullable", True), json.get("metadata"))

    def __repr__(self) -> str:
        return f"StructField({self.name!r}, {self.dataType!r}, {self.nullable})"


class StructType(DataType):
    def __init__(self, fields: list[StructField] | None = None) -> None:
        self.fields = list(fields or ())

    def add(
        self,
        field: StructField | str,
        data_type: DataType | str | None = None,
        nullable: bool = True,
        metadata: dict[str, Any] | None = None,
    ) -> Self:
        if isinstance(field, str):
            field = StructField(field, as_type(data_type), nullable, metadata)
        self.fields.append(field)
        return self

    def fieldNames(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def names(self) -> list[str]:
        return self.fieldNames()

    def simpleString(self) -> str:
        return f"struct<{','.join(field.simpleString() for field in self.fields)}>"

    def jsonValue(self) -> Any:
        return {"type": "struct", "fields": [field.jsonValue() for field in self.fields]}

    @classmethod
    def fromJson(cls, json: dict[str, Any]) -> Self:
        return cls([StructField.fromJson(field) for field in json["fields"]])

    def __iter__(self) -> Iterator[StructField]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, key: str | int) -> StructField:
        return {f.name: f for f in self.fields}[key] if isinstance(key, str) else self.fields[key]


VOID, STRING, BINARY, BOOLEAN = NullType(), StringType(), BinaryType(), BooleanType()
BYTE, SHORT, INT, LONG = ByteType(), ShortType(), IntegerType(), LongType()
FLOAT, DOUBLE = FloatType(), DoubleType()
DATE, TIMESTAMP, TIMESTAMP_NTZ = DateType(), TimestampType(), TimestampNTZType()


def _from_json(described: Any) -> DataType:
    match described:
        case {"type": "struct"}:
            return StructType.fromJson(described)
        case {"type": "array", "elementType": element}:
            return ArrayType(_from_json(element), described.get("containsNull", True))
        case {"type": "map", "keyType": key, "valueType": value}:
            has_nulls = described.get("valueContainsNull", True)
            return MapType(_from_json(key), _from_json(value), has_nulls)
    return as_type(described)


def as_type(description: Any) -> DataType:
    """A type, from itself, its JSON, or text such as `int` or `name string, age int`."""
    if isinstance(description, DataType):
        return description
    if not isinstance(description, str):
        raise TypeError(f"{description!r} is not a type. Give one like StringType() or 'string'.")
    if description.lstrip().startswith(("{", '"')):
        return _from_json(json.loads(description))
    return _parse_type(description)


def as_struct(description: Any) -> StructType:
    if not isinstance(kind := as_type(description), StructType):
        raise TypeError(
            f"A schema names its columns, as 'n int' does, and {description!r} does not."
        )
    return kind


_TOKEN = re.compile(r"""`(?:[^`]|``)*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\w+|\S""")
_SIMPLE: dict[str, DataType] = {
    name: kind
    for kind, names in {
        VOID: "void",
        STRING: "string",
        BINARY: "binary",
        BOOLEAN: "boolean",
        BYTE: "tinyint byte",
        SHORT: "smallint short",
        INT: "int integer",
        LONG: "bigint long",
        FLOAT: "float real",
        DOUBLE: "double",
        DATE: "date",
        TIMESTAMP: "timestamp timestamp_ltz",
        TIMESTAMP_NTZ: "timestamp_ntz",
    }.items()
    for name in names.split()
}
MOST_DIGITS = 38


def _parse_type(text: str) -> DataType:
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

    def type(self) -> DataType:
        match word := self._next().lower():
            case "array":
                self.expect("<")
                element = self.type()
                self.expect(">")
                return ArrayType(element)
            case "map":
                self.expect("<")
                key = self.type()
                self.expect(",")
                value = self.type()
                self.expect(">")
                return MapType(key, value)
            case "struct":
                self.expect("<")
                return StructType() if self._takes(">") else self.fields(end=">")
            case "decimal" | "dec" | "numeric":
                return self._decimal()
            case "varchar" | "char":
                self.expect("(")
                self._number()
                self.expect(")")
                return STRING
            case "interval":
                return self._interval()
            case "variant" | "time" | "geometry" | "geography":
                raise not_in_dstreams(f"the type {word}")
        if word not in _SIMPLE:
            raise self._error(f"{word!r} is not a type")
        return _SIMPLE[word]

    def fields(self, end: str) -> StructType:
        fields = [self._field()]
        while self._takes(","):
            fields.append(self._field())
        self.expect(end)
        return StructType(fields)

    def expect(self, token: str) -> None:
        if not self._takes(token):
            raise self._error(f"{token or 'the end'} should come where {self._next()!r} is")

    def _field(self) -> StructField:
        name = self._next()
        if name.startswith("`"):
            name = name[1:-1].replace("``", "`")
        elif not re.fullmatch(r"\w+", name):
            raise self._error(f"a name should come where {name!r} is")
        self._takes(":")
        field = StructField(name, self.type())
        if self._takes("not"):
            self.expect("null")
            field.nullable = False
        if self._takes("comment"):
            field.metadata["comment"] = self._next()[1:-1]
        return field

    def _decimal(self) -> DecimalType:
        if not self._takes("("):
            return DecimalType()
        precision = self._number()
        scale = self._number() if self._takes(",") else 0
        self.expect(")")
        if not scale <= precision <= MOST_DIGITS:
            raise self._error(f"a decimal has up to {MOST_DIGITS} digits, its scale among them")
        return DecimalType(precision, scale)

    def _interval(self) -> DataType:
        for kind in (DayTimeIntervalType, YearMonthIntervalType):
            for start, unit in enumerate(kind.units):
                if self._takes(unit):
                    last = self._next().lower() if self._takes("to") else unit
                    if last not in kind.units[start:]:
                        raise self._error(f"an interval cannot run from {unit} to {last}")
                    return kind(start, kind.units.index(last))
        return CalendarIntervalType()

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
