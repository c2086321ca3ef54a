"""Debezium's change events in JSON, as rows with a `deleted` flag."""

from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl
from confluent_kafka import Message

from dstreams.connectors.kafka.debezium_values import Convert, converters
from dstreams.connectors.kafka.decoded import frame_of_records, required_schema
from dstreams.errors import SchemaError
from dstreams.frames.schema import shorten

_FLAG = "deleted"
# What stands for a large value that an update has left as it was.
_UNAVAILABLE = "__debezium_unavailable_value"
_PLACEHOLDERS = (_UNAVAILABLE, _UNAVAILABLE.encode(), [_UNAVAILABLE], [_UNAVAILABLE.encode()])

Row = dict[str, Any]


class _Envelope(msgspec.Struct):
    op: str | None = None
    before: Row | None = None
    after: Row | None = None
    # With the wrapper, the fields above are in the payload.
    schema: msgspec.Raw = msgspec.Raw(b"null")
    payload: "_Envelope | None" = None


_decode_envelope = msgspec.json.Decoder(_Envelope, float_hook=Decimal).decode
_decode_key = msgspec.json.Decoder(Row, float_hook=Decimal).decode


class Changes:
    def __init__(self, schema: Any) -> None:
        self._columns = required_schema("debezium", schema)
        if _FLAG in self._columns:
            raise ValueError(f"The debezium format adds the column {_FLAG!r}. Leave it out.")
        self.schema = pl.Schema({**self._columns, _FLAG: pl.Boolean()})

    def parse(self, messages: list[Message]) -> tuple[list[Message], pl.DataFrame]:
        """The messages that stand for a row, and those rows."""

        @lru_cache
        def converters_of(description: bytes, part: str | None) -> dict[str, Convert]:
            struct = msgspec.json.decode(description)
            if struct and part:
                struct = next((f for f in struct["fields"] if f["field"] == part), None)
            return converters(struct, self._columns)

        kept, rows = [], []
        for message in messages:
            try:
                value = message.value()
                change = self._of_tombstone(message.key()) if value is None else _of_event(value)
            except msgspec.DecodeError as error:
                raise SchemaError(f"This is not a Debezium event in JSON: {error}.") from None
            if change is None:
                continue
            row, description, part = change
            for name, convert in converters_of(description, part).items():
                if (cell := row.get(name)) is not None:
                    row[name] = convert(cell)
            row[_FLAG] = part != "after"
            kept.append(message)
            rows.append(row)
        self._check_whole(rows)
        return kept, frame_of_records(rows, self.schema)

    def _of_tombstone(self, key: Any) -> tuple[Row, bytes, None] | None:
        """Compaction removes the delete before its tombstone, so that must delete too."""
        row, description = {} if key is None else _decode_key(key), None
        if row.keys() == {"schema", "payload"} and isinstance(row["payload"], dict | None):
            row, description = row["payload"] or {}, row["schema"]
        if row.keys().isdisjoint(self._columns):
            return None
        return row, msgspec.json.encode(description), None

    def _check_whole(self, rows: list[Row]) -> None:
        for name, dtype in self._columns.items():
            if dtype.is_numeric() or dtype.is_temporal():
                continue
            if any(row.get(name) in _PLACEHOLDERS and not row[_FLAG] for row in rows):
                raise SchemaError(
                    f"Debezium has left out the value of {name!r}, which is large and did not "
                    "change. Give the table REPLICA IDENTITY FULL, or drop the column from the "
                    "schema."
                )


def _of_event(value: Any) -> tuple[Row, bytes, str]:
    """The row, the wrapper's description of the envelope, and which of its parts the row is."""
    wrapper = _decode_envelope(value)
    event = wrapper.payload or wrapper
    if event.op == "t":
        raise SchemaError(
            "The table was truncated, which no row can express. Empty its copies, and pass the "
            "event over with dead letters."
        )
    part, row = ("before", event.before) if event.op == "d" else ("after", event.after)
    if event.op not in ("c", "r", "u", "d") or row is None:
        raise SchemaError(
            f"{shorten(value)} is not a Debezium change: it needs an 'op' of c, r, u or d, and "
            f"the row as {part!r}. Read events that have been unwrapped with format='json'."
        )
    return row, bytes(wrapper.schema), part
