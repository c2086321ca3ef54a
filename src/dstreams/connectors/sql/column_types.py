"""The types of columns, under names that are the same for every database."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from dstreams.connectors.stores.cells import NESTED, in_utc, plain, unfit
from dstreams.connectors.stores.tables import RowBlock

# For each column, the types of its values. None stands for a null.
Types = list[set[str | None]]

_NAMES: dict[type, str | None] = {
    type(None): None,
    bool: "boolean",
    int: "integer",
    float: "float",
    Decimal: "decimal",
    str: "text",
    bytes: "bytes",
    datetime: "datetime",
    date: "date",
    time: "time",
    timedelta: "duration",
    UUID: "uuid",
    dict: "json",
    list: "json",
}


def declared_types(schema: Any) -> dict[str, str]:
    """From a mapping of column names to Python or Polars types."""
    if not isinstance(schema, Mapping):
        raise TypeError("A schema maps column names to types, as in {'user': str, 'n': int}.")
    return {name: _declared(name, kind) for name, kind in schema.items()}


def typed_columns(table: RowBlock) -> tuple[RowBlock, Types]:
    """The table with values of built-in types only and instants in UTC, and those types."""
    types: Types = []
    for index, name in enumerate(table.names):
        values = table.column(index)
        if not (classes := set(map(type, values))) <= _NAMES.keys():
            values = [_built_in(value, name) for value in values]
            table.cells[index :: len(table.names)] = values
            classes = set(map(type, values))
        found = {_NAMES[kind] for kind in classes}
        if table.schema and not isinstance(table.schema[name], _untyped_dtypes()):
            found = found & {None} | {_declared(name, table.schema[name])}
        elif datetime in classes:
            # By identity, since not every kind of zone has a hash.
            zones = {id(value.tzinfo) for value in values if type(value) is datetime}
            found.remove("datetime")
            found |= {"datetime" if zone == id(None) else "zoned datetime" for zone in zones}
            if zones - {id(None), id(UTC)}:
                values = [in_utc(v) if type(v) is datetime else v for v in values]
                table.cells[index :: len(table.names)] = values
        types.append(found)
    return table, types


def common_type(found: Iterable[str | None]) -> str | None:
    """The type that holds all of these. None if there are only nulls, or there is no such type."""
    types = set(found) - {None}
    if len(types) > 1 and types <= {"integer", "wide integer", "float", "decimal"}:
        return "float" if types == {"integer", "float"} else "decimal"
    if types == {"datetime", "zoned datetime"}:
        return "zoned datetime"
    return types.pop() if len(types) == 1 else None


def _built_in(value: Any, column: str) -> Any:
    if type(value := plain(value)) in _NAMES:
        return value
    if isinstance(value, NESTED):
        return dict(value) if isinstance(value, Mapping) else list(value)
    if isinstance(value, datetime):  # Such as pandas' Timestamp.
        return datetime.combine(value.date(), value.timetz())
    raise unfit(value, f"SQL has no type for a {type(value).__name__}", column)


def _declared(name: str, kind: Any) -> str:
    if isinstance(kind, type) and (known := _NAMES.get(kind)):
        return known
    import polars as pl

    from dstreams.frames.schema import as_schema

    dtype = kind if isinstance(kind, pl.DataType) else as_schema({name: kind})[name]
    if dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        return "wide integer"
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return "zoned datetime"
    return _NAMES.get(dtype.to_python()) or "text"


def _untyped_dtypes() -> tuple[type, ...]:
    import polars as pl

    return pl.Null, pl.Object
