"""Spark SQL's types. They only describe columns, so declaring a schema needs no extra."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self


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


class StringType(DataType): ...


class BinaryType(DataType): ...


class BooleanType(DataType): ...


class DateType(DataType): ...


class TimestampType(DataType): ...


class TimestampNTZType(DataType):
    @classmethod
    def typeName(cls) -> str:
        return "timestamp_ntz"


class DayTimeIntervalType(DataType):
    @classmethod
    def typeName(cls) -> str:
        return "interval day to second"


class NumericType(DataType): ...


class ByteType(NumericType):
    _sql_name = "tinyint"


class ShortType(NumericType):
    _sql_name = "smallint"


class IntegerType(NumericType):
    _sql_name = "int"


class LongType(NumericType):
    _sql_name = "bigint"


class FloatType(NumericType): ...


class DoubleType(NumericType): ...


@dataclass(eq=False, repr=False)
class DecimalType(NumericType):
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

    def __iter__(self) -> Iterator[StructField]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, key: str | int) -> StructField:
        return {f.name: f for f in self.fields}[key] if isinstance(key, str) else self.fields[key]


def as_type(description: Any) -> DataType:
    """A type, from itself or from text such as `int` or `name string, age int`."""
    from dstreams.sql.extra import load

    if isinstance(description, DataType):
        return description
    if not isinstance(description, str):
        raise TypeError(f"{description!r} is not a type. Give one like StringType() or 'string'.")
    parsed: DataType = load("schemas").parse_type(description)
    return parsed
