"""Puts the records that a format has decoded into the columns of a schema."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import polars as pl

from dstreams.errors import SchemaError
from dstreams.frames.schema import OnMisfit, as_schema, build_column, build_scalars


def required_schema(format: str, schema: Any) -> pl.Schema:
    if schema is None:
        raise TypeError(f"The {format} format needs a schema, such as {{'id': int, 'name': str}}.")
    return as_schema(schema)


def frame_of_records(records: list[dict[str, Any]], schema: pl.Schema) -> pl.DataFrame:
    """Fields are taken by name, and one that a record lacks is null."""
    columns = []
    for name, dtype in schema.items():
        column = build_column(name, [record.get(name) for record in records], dtype, _scalars)
        if column.has_nulls():
            _check_spelling(name, records)
        columns.append(column)
    return pl.DataFrame(columns)


def _check_spelling(name: str, records: list[dict[str, Any]]) -> None:
    for field in set().union(*(record for record in records if name not in record)):
        if field.casefold() == name.casefold():
            raise SchemaError(f"The schema has {name!r}, and a record {field!r}. Spell them alike.")


def _scalars(
    name: str, values: Sequence[Any], dtype: pl.DataType, on_misfit: OnMisfit
) -> pl.Series:
    if isinstance(dtype, pl.Datetime):
        values = [_in_utc(v, bool(dtype.time_zone)) if type(v) is datetime else v for v in values]
    elif dtype == pl.String and UUID in set(map(type, values)):
        values = [str(value) if type(value) is UUID else value for value in values]
    return build_scalars(name, values, dtype, on_misfit)


def _in_utc(value: datetime, keeps_zone: bool) -> datetime:
    return (value.astimezone(UTC) if value.tzinfo else value).replace(
        tzinfo=UTC if keeps_zone else None
    )
