"""Rows from and to JSON text. Workers do this, so it imports nothing heavy."""

import base64
import json
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any

from dstreams.sql import types as t
from dstreams.sql.row import Row

CORRUPT = "_corrupt_record"


def parse_objects(mode: str, texts: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """A text holds an object or a list of them. `mode` says what becomes of any other."""
    for text in texts:
        if isinstance(text, str | bytes) and not text.strip():
            continue
        try:
            value = text if isinstance(text, dict | list) else json.loads(text)
        except ValueError:
            value = None
        if isinstance(value, dict):
            yield value
        elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
            yield from value
        elif mode == "PERMISSIVE":
            yield {
                CORRUPT: text.decode(errors="backslashreplace") if isinstance(text, bytes) else text
            }
        elif mode == "FAILFAST":
            raise ValueError(
                f"{text!r:.200} is not a JSON object. To skip such records, set the option mode to "
                f"DROPMALFORMED. To keep them, have a string column {CORRUPT} in the schema."
            )


def compact_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def row_to_json(value: Any) -> str:
    """Fields that are None are left out, as in Spark."""
    match value:
        case Row():
            return row_to_json({k: v for k, v in value.asDict().items() if v is not None})
        case dict():
            pairs = (f"{compact_json(str(k))}:{row_to_json(v)}" for k, v in value.items())
            return "{" + ",".join(pairs) + "}"
        case list():
            return "[" + ",".join(map(row_to_json, value)) + "]"
        case Decimal():
            return str(value)
        case date():
            return compact_json(value.isoformat())
        case bytes():
            return compact_json(base64.b64encode(value).decode())
    return compact_json(value)


def object_type(objects: list[dict[str, Any]]) -> t.StructType:
    names = sorted(set(chain.from_iterable(objects)))
    return t.StructType([t.StructField(n, _type_of([o.get(n) for o in objects])) for n in names])


def _type_of(values: list[Any]) -> t.DataType:
    """Values with nothing else in common are text, as in Spark."""
    classes = set(map(type, values)) - {NoneType}
    if classes == {bool}:
        return t.BooleanType()
    if classes == {dict} and any(values):
        return object_type([value for value in values if value])
    if classes == {list}:
        return t.ArrayType(_type_of(list(chain.from_iterable(filter(None, values)))))
    if classes and classes <= {int, float}:
        widest = max((abs(value) for value in values if type(value) is int), default=0)
        if classes == {int} and widest < 10**38:
            return t.LongType() if widest < 2**63 else t.DecimalType(38, 0)
        if widest <= 2**53:
            return t.DoubleType()
    return t.StringType()


def fitted(values: list[Any], kind: t.DataType) -> list[Any]:
    """Read the types that JSON has no notation for. What still does not fit is refused later."""
    if isinstance(kind, t.StringType):
        return [v if v is None or type(v) is str else compact_json(v) for v in values]
    if isinstance(kind, t.NumericType | t.BooleanType) and not isinstance(kind, t.DecimalType):
        return values
    return [_fitted_value(value, kind) for value in values]


def _fitted_value(value: Any, kind: t.DataType) -> Any:
    match value, kind:
        case dict(), t.StructType():
            return tuple(fitted([value.get(f.name)], f.dataType)[0] for f in kind.fields)
        case dict(), t.MapType():
            return dict(zip(value, fitted(list(value.values()), kind.valueType), strict=True))
        case list(), t.ArrayType():
            return fitted(value, kind.elementType)
        case str(), t.TimestampType() | t.TimestampNTZType():
            return datetime.fromisoformat(value)
        case str(), t.DateType():
            return date.fromisoformat(value)
        case float() | str(), t.DecimalType():
            return Decimal(str(value))
    return value
