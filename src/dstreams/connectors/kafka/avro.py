"""Avro in a schema registry's wire format: a zero, the id of the schema in 4 bytes, the record."""

from functools import cache
from io import BytesIO
from typing import Any

import polars as pl
from confluent_kafka import Message
from fastavro import schemaless_reader

from dstreams.connectors.kafka.decoded import frame_of_records, required_schema
from dstreams.connectors.kafka.registry import Registry
from dstreams.errors import SchemaError
from dstreams.frames.schema import shorten

_HEADER_BYTES = 5


class AvroRecords:
    def __init__(self, schema: Any, registry: Any) -> None:
        self.schema = required_schema("avro", schema)
        self._registry = Registry(registry)

    def parse(self, messages: list[Message]) -> tuple[list[Message], pl.DataFrame]:
        schema_of = cache(self._schema_of)
        values: list[Any] = list(map(Message.value, messages))
        records = [{} if v is None else _record(v, schema_of(v[:_HEADER_BYTES])) for v in values]
        return messages, frame_of_records(records, self.schema)

    def _schema_of(self, header: bytes) -> Any:
        if len(header) < _HEADER_BYTES or header[0]:
            raise SchemaError(
                f"The value begins with {header!r}, and not with a zero and the id of a schema. "
                "Write it with a registry's serializer, or read it with format='binary'."
            )
        return self._registry.avro_schema(int.from_bytes(header[1:]))


def _record(value: bytes, schema: Any) -> dict[str, Any]:
    data = BytesIO(value)
    data.seek(_HEADER_BYTES)
    try:
        record = schemaless_reader(data, schema)
    except (ArithmeticError, EOFError, LookupError, ValueError):
        record = None
    if not isinstance(record, dict) or data.tell() != len(value):
        id = int.from_bytes(value[1:_HEADER_BYTES])
        raise SchemaError(f"{shorten(value)} is not a record of the Avro schema with the id {id}.")
    return record
