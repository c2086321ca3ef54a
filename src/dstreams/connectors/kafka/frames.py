"""Turns a list of messages into a Polars frame."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from confluent_kafka import Message

from dstreams.connectors.files.formats import frame_format
from dstreams.connectors.files.formats.json import JsonLines
from dstreams.connectors.kafka.ranges import Range
from dstreams.connectors.kafka.record import KafkaRecord
from dstreams.connectors.kafka.rows import checked_fields, raw_column
from dstreams.errors import SchemaError
from dstreams.frames.schema import nest_items
from dstreams.pipeline.chunks import Frame

_DTYPES: dict[str, pl.DataType] = {
    "headers": pl.List(pl.Struct({"key": pl.String, "value": pl.Binary})),
    "timestamp": pl.Datetime("ms", "UTC"),
    "topic": pl.String(),
    "partition": pl.Int32(),
    "offset": pl.Int64(),
}


class FrameRows:
    # Each frame costs a query, and a small one is mostly overhead.
    least_messages = 1 << 16

    def __init__(
        self, format: str, schema: Any, fields: Sequence[str] | None, options: dict[str, Any]
    ) -> None:
        self._json: JsonLines | None = None
        if format == "json":
            reader = frame_format(format, schema, **options)
            assert isinstance(reader, JsonLines)
            self._json = reader
        elif format not in ("text", "binary"):
            raise ValueError(f"Unknown format {format!r}. Use one of: json, text, binary.")
        elif schema is not None or options:
            raise TypeError(f"The {format} format takes no {next(iter(options), 'schema')}.")
        parsed = self._json.schema if self._json else {}
        if fields is None:
            fields = () if parsed else KafkaRecord._fields
        self._fields = checked_fields(fields)
        names = [*parsed, *self._fields]
        if not names or len(set(names)) < len(names):
            raise ValueError(f"The schema and fields must name each column once, not {names}.")
        payload = pl.Binary() if format == "binary" else pl.String()
        self.schema = pl.Schema({**parsed, **{f: _DTYPES.get(f, payload) for f in self._fields}})

    def __call__(self, messages: list[Message], where: Range) -> Frame:
        columns = [self._column(name, messages, where) for name in self._fields]
        if self._json:
            values = list(raw_column("value", messages, where))
            if not all(values):  # A tombstone becomes a row of nulls.
                values = [b"{}" if value is None else value for value in values]
            columns[:0] = self._json.frame_of(values).get_columns()
        return Frame(pl.DataFrame(columns))

    def _column(self, name: str, messages: list[Message], where: Range) -> pl.Series:
        dtype = self.schema[name]
        if name in ("topic", "partition"):
            return pl.repeat(getattr(where, name), len(messages), dtype=dtype, eager=True).alias(
                name
            )
        values = list(raw_column(name, messages, where))
        if name == "headers":
            return _headers(values).alias(name)
        if name in _DTYPES:
            return pl.Series(name, values, pl.Int64).cast(dtype)
        try:
            return pl.Series(name, values, pl.Binary).cast(dtype)
        except pl.exceptions.PolarsError:
            raise SchemaError(f"The {name} is not UTF-8. Read it with format='binary'.") from None


def _headers(lists: list[Sequence[tuple[str, bytes | None]]]) -> pl.Series:
    pairs = [pair for headers in lists for pair in headers]
    if not pairs:
        return pl.repeat([], len(lists), dtype=_DTYPES["headers"], eager=True)
    items = pl.DataFrame(pairs, {"key": pl.String, "value": pl.Binary}, orient="row").to_struct()
    return nest_items(items, pl.Series(list(map(len, lists)), dtype=pl.Int64))
