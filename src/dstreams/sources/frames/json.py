"""JSON Lines as frames: one object a line.

msgspec decodes, not Polars: Polars turns any value in a String column into text, and it parses
the fields that the schema leaves out, which msgspec skips.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from dstreams.errors import SchemaError
from dstreams.pipeline.frame_schema import (
    build_column,
    build_scalars,
    misfit,
    scalar_types,
    shorten,
)
from dstreams.sources.frames.columns import loose_name, parse_naming_line
from dstreams.sources.frames.spellings import Spellings, require_spellable
from dstreams.storage.lines import Span, end_of_lines, last_line_end, read_blocks

# Decoded objects are still in the processor's cache when a block this small is turned to columns.
_BLOCK_BYTES = 256 << 10
_CHUNK_BYTES = 8 << 20
# msgspec checks these as it decodes, which saves a pass over the values.
_CHECKED_AS = {pl.String: str, pl.Int64: int, pl.Boolean: bool}
_UNEXPLAINED = (msgspec.DecodeError, OverflowError, TypeError, RecursionError)
_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class JsonLines:
    has_lines = True

    def __init__(
        self,
        schema: pl.Schema,
        *,
        date_format: str | None = None,
        datetime_format: str | None = None,
    ) -> None:
        require_spellable("json", schema, nested=True)
        self.schema = schema
        self._kinds = tuple(_CHECKED_AS.get(type(dtype)) for dtype in schema.values())
        self._spellings = Spellings(date_format, datetime_format)
        self._has_decimals = any(t.is_decimal() for d in schema.dtypes() for t in scalar_types(d))
        # A column name that msgspec cannot match, as one with a quote, fails now, not in a worker.
        self._decoder((None,) * len(schema))

    def record_end(self, path: str, start: int, limit: int) -> int:
        return last_line_end(path, start, limit)

    def read(self, span: Span) -> Iterator[list[pl.DataFrame]]:
        frames: list[pl.DataFrame] = []
        offset = chunk_start = 0
        for block in read_blocks(span, _BLOCK_BYTES):
            frames.append(parse_naming_line(self._frame, end_of_lines, block, span, offset))
            offset += len(block)
            if offset - chunk_start >= _CHUNK_BYTES:
                yield [pl.concat(frames, rechunk=True)]
                frames, chunk_start = [], offset
        if frames:
            yield [pl.concat(frames, rechunk=True)]

    def frame_of(self, documents: list[bytes]) -> pl.DataFrame:
        """One row for each document, which may span lines."""
        try:
            records = list(map(self._decoder(self._kinds).decode, documents))
            frame = self._columns(records, self._kinds)
        except _UNEXPLAINED:
            frame = self._decoded_one_by_one(documents)
        self._refuse_misspellings(frame, documents)
        return frame

    def _frame(self, block: bytes) -> pl.DataFrame:
        frame = self._decoded(block)
        if any(column.has_nulls() for column in frame):
            lines = block.splitlines()
            lines = lines if len(lines) == frame.height else list(filter(bytes.strip, lines))
            if len(lines) == frame.height:
                self._refuse_misspellings(frame, lines)
        return frame

    def _refuse_misspellings(self, frame: pl.DataFrame, lines: list[bytes]) -> None:
        # One null of each column is enough, since a writer spells its keys in one way.
        for column in frame:
            if column.has_nulls():
                self._refuse_misspelling(column.name, lines[column.is_null().arg_max() or 0])

    def _refuse_misspelling(self, name: str, line: bytes) -> None:
        keys = _KEYS.decode(line)
        for key in () if name in keys else keys:
            if key not in self.schema and loose_name(key) == loose_name(name):
                raise SchemaError(
                    f"column {name!r} is spelt {key!r} here, and JSON keys must match exactly. "
                    "Use that spelling in the schema."
                )

    def _decoded(self, block: bytes) -> pl.DataFrame:
        try:
            records = self._decoder(self._kinds).decode_lines(block)
            # decode_lines ignores where the lines end, so compare the counts.
            if len(records) == _count_lines(block):
                return self._columns(records, self._kinds)
        except _UNEXPLAINED:
            pass
        return self._decoded_one_by_one(list(filter(bytes.strip, block.splitlines())))

    def _decoded_one_by_one(self, lines: list[bytes]) -> pl.DataFrame:
        """Slower, but it says exactly what is wrong."""
        unchecked = (None,) * len(self.schema)
        decoder = self._decoder(unchecked)
        return self._columns([_decode_line(decoder, line) for line in lines], unchecked)

    def _decoder(self, kinds: tuple[type | None, ...]) -> msgspec.json.Decoder[Any]:
        return _decoder(tuple(self.schema), kinds, self._has_decimals)

    def _columns(self, records: list[Any], kinds: tuple[type | None, ...]) -> pl.DataFrame:
        columns = zip(self.schema.items(), kinds, _transposer(len(kinds))(records), strict=True)
        return pl.DataFrame(
            [
                pl.Series(name, values, dtype)
                if kind
                else build_column(name, values, dtype, self._scalars)
                for (name, dtype), kind, values in columns
            ]
        )

    def _scalars(self, name: str, values: Sequence[Any], dtype: pl.DataType) -> pl.Series:
        if dtype.is_float() and self._has_decimals:
            values = [float(v) if type(v) is Decimal and math.isfinite(v) else v for v in values]
        if dtype.is_decimal() and str in set(map(type, values)):
            # Amounts are often quoted, to keep them from being read as floats.
            values = [format(v, "f") if type(v) in (int, Decimal) else v for v in values]
        elif not dtype.is_temporal():
            return build_scalars(name, values, dtype)
        for value in values:
            if value is not None and type(value) is not str:
                fix = "Read a number as Int64, and convert it with pl.from_epoch in mapFrames."
                raise misfit(name, dtype, value, fix if dtype.is_temporal() else "")
        return self._spellings.parse(pl.Series(name, values, pl.String), dtype)


@lru_cache(maxsize=64)
def _decoder(
    names: tuple[str, ...], kinds: tuple[type | None, ...], has_decimals: bool
) -> msgspec.json.Decoder[Any]:
    fields: list[Any] = [
        (f"f{i}", kind | None if kind else Any, None) for i, kind in enumerate(kinds)
    ]
    rename = {f"f{i}": name for i, name in enumerate(names)}
    record = msgspec.defstruct("Record", fields, rename=rename, gc=False)
    return msgspec.json.Decoder(record, float_hook=Decimal if has_decimals else None)


@lru_cache(maxsize=64)
def _transposer(width: int) -> Callable[[list[Any]], list[list[Any]]]:
    # Generated, since a comprehension reads a slot over twice as fast as attrgetter does.
    columns = ", ".join(f"[record.f{i} for record in records]" for i in range(width))
    transpose: Callable[[list[Any]], list[list[Any]]] = eval(f"lambda records: [{columns}]")
    return transpose


def _count_lines(block: bytes) -> int:
    # replace() leaps from one line end to the next, where count() looks at every byte.
    return len(block) - len(block.replace(b"\n", b"")) + (not block.endswith(b"\n"))


def _decode_line(decoder: msgspec.json.Decoder[Any], line: bytes) -> Any:
    try:
        return decoder.decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SchemaError(
            f"the line {shorten(line.decode())} cannot be read ({error}). "
            "Write one whole JSON object on each line, with no array around them."
        ) from None
