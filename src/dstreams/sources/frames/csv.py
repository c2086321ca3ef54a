"""CSV files as frames.

Polars pads short rows with nulls and trips over a quote inside a bare field, so it only splits
blocks that are proven regular. Python's csv module splits the others. What is not a plain number
is given to Spellings as text.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from dstreams.errors import InputError, SchemaError
from dstreams.sources.frames.columns import naming_file, parse_naming_line
from dstreams.sources.frames.csv_layout import (
    MAX_RECORD_BYTES,
    SEPARATORS,
    Layout,
    find_header,
    headerless,
    no_header,
)
from dstreams.sources.frames.spellings import Spellings, require_spellable
from dstreams.storage.lines import Span, end_of_lines, is_compressed, last_line_end, read_blocks

_BLOCK_BYTES = 2 << 20
_SCAN_BYTES = 256 << 10
_HEAD_BYTES = 64 << 10
# Beyond this the pattern of a regular block grows too large to be quick.
_MAX_CHECKED_WIDTH = 500


class Csv:
    has_lines = True

    def __init__(
        self,
        schema: pl.Schema,
        *,
        separator: str | None = None,
        header: bool = True,
        null_values: str | Sequence[str] = (),
        decimal_comma: bool = False,
        date_format: str | None = None,
        datetime_format: str | None = None,
    ) -> None:
        require_spellable("csv", schema, nested=False)
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError(f"separator must be one ASCII character, such as ';': {separator!r}.")
        if not isinstance(header, bool):
            raise TypeError(f"header must be True or False: {header!r}.")
        self.schema = schema
        self._separators = separator or SEPARATORS
        self._header = header
        self._nulls = ["", *([null_values] if isinstance(null_values, str) else null_values)]
        self._spellings = Spellings(date_format, datetime_format, decimal_comma)
        has_plain_numbers = not decimal_comma and not any(map(_is_number, self._nulls))
        self._numbers = {
            index: dtype
            for index, dtype in enumerate(schema.dtypes())
            if has_plain_numbers and dtype in (pl.Int32, pl.Int64, pl.Float64)
        }

    def record_end(self, path: str, start: int, limit: int) -> int:
        if is_compressed(path) or limit <= start:
            return start
        # The header may lie beyond `limit`, and a title before it must not be mistaken for it.
        head = _head(path, max(limit, os.path.getsize(path)))
        try:
            layout = self._layout(head[: end_of_lines(head)])
        except (SchemaError, UnicodeDecodeError):
            # Unless the header is still inside quotes, hand it to a worker, which reports it.
            return start if head.count(b'"') % 2 else last_line_end(path, start, limit)
        if layout is None:
            return start
        rest, length = b"", 0
        for block in read_blocks(Span(path, start, limit), _SCAN_BYTES):
            records, rest = _split(layout, rest + block, path)
            length += len(records)
        # The first span holds the whole header, so that later ones have nothing to skip.
        return limit - len(rest) if start or length >= layout.header_bytes else start

    def read(self, span: Span) -> Iterator[list[pl.DataFrame]]:
        with naming_file(span.path):
            head = _head(span.path, span.end)
            layout = self._layout(head)
            if layout is None:
                if head.strip():
                    raise no_header(self.schema.names())
                return
        parse = partial(self._frame, layout)
        for offset, records in _record_blocks(layout, span):
            yield [parse_naming_line(parse, layout.end_of_records, records, span, offset)]

    def _layout(self, head: bytes) -> Layout | None:
        if self._header:
            return find_header(head, self.schema.names(), self._separators)
        return headerless(head, len(self.schema), self._separators[0])

    def _frame(self, layout: Layout, records: bytes) -> pl.DataFrame:
        cells = None
        if _is_regular(layout, records):
            # Polars reads plain numbers as it splits. Other spellings need the text.
            for numbers in (self._numbers, {}) if self._numbers else ({},):
                with contextlib.suppress(pl.exceptions.PolarsError):
                    cells = cells or self._split_regular(layout, records, numbers)
        columns = zip(cells or self._split_any(layout, records), self.schema.items(), strict=True)
        return pl.DataFrame([self._parse(c.alias(name), dtype) for c, (name, dtype) in columns])

    def _split_regular(
        self, layout: Layout, records: bytes, numbers: dict[int, pl.DataType]
    ) -> list[pl.Series] | None:
        """None if Python has to decide. `numbers` are types, by position in the schema."""
        # A header of our own also keeps Polars from taking the first bytes for a zlib signature.
        names = [f"c{position}" for position in range(layout.width)]
        header = layout.separator.join(f'"{name}"' for name in names) + "\n"
        wanted = [names[position] for position in layout.positions]
        types = dict.fromkeys(names, pl.String()) | {wanted[i]: t for i, t in numbers.items()}
        scan = pl.scan_csv(header.encode() + records, separator=layout.separator, schema=types)
        frame = scan.select(wanted).collect()
        typed = [frame.to_series(index) for index in numbers]
        if any(column.dtype.is_float() and column.is_infinite().any() for column in typed):
            return None
        if all(column.has_nulls() for column in typed):
            # Whether such a row is empty depends on the fields that were left out.
            blank = frame
            for name in wanted:
                cell = pl.col(name).cast(pl.String)
                blank = blank.filter(cell.str.strip_chars().fill_null("") == "")
            if blank.height:
                return None
        return frame.get_columns()

    def _split_any(self, layout: Layout, records: bytes) -> list[pl.Series]:
        rows = list(layout.rows(records.decode()))
        return [pl.Series([row[i] for row in rows], dtype=pl.String) for i in layout.positions]

    def _parse(self, text: pl.Series, dtype: pl.DataType) -> pl.Series:
        if text.dtype != pl.String:
            return text
        if not isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
            text = text.str.strip_chars()
        is_null = text.is_in(self._nulls) if len(self._nulls) > 1 else text == ""
        if is_null.any():
            text = pl.select(pl.when(~is_null).then(text)).to_series()
        try:
            return self._spellings.parse(text, dtype)
        except SchemaError as error:
            raise SchemaError(f"{error} If it means no value, list it in null_values.") from None


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _is_regular(layout: Layout, records: bytes) -> bool:
    """Whether every row has all its fields, and quotes only around whole ones."""
    if layout.spaced or layout.width > _MAX_CHECKED_WIDTH:
        return False
    if b'"' not in records and records.isascii():
        # Without quotes it is enough to look at the separators and line ends alone.
        mark = layout.separator.encode()
        skeleton = records.translate(None, bytes(range(256)).translate(None, mark + b"\r\n"))
        row = mark * (layout.width - 1) + (b"\r\n" if b"\r" in skeleton else b"\n")
        rows = len(skeleton) // len(row)
        if skeleton == row * rows and (b"\r" not in row or records.count(b"\r\n") == rows):
            return True
    separator = rf"\x{ord(layout.separator):02x}"
    field = rf'(?:[^"{separator}\r\n]*|"(?:[^"]|"")*")'
    regular = rf"\A(?:{field}(?:{separator}{field}){{{layout.width - 1}}}\r?\n)*\z"
    return bool(pl.Series([records.decode()]).str.contains(regular).item())


def _head(path: str, limit: int) -> bytes:
    """The first lines of the file, which hold its header."""
    head = b""
    for block in read_blocks(Span(path, 0, limit), _HEAD_BYTES):
        head += block
        if len(head.strip()) >= _HEAD_BYTES // 2:
            break
    return head


def _record_blocks(layout: Layout, span: Span) -> Iterator[tuple[int, bytes]]:
    """Yield the records below the header in blocks of whole lines, each after its offset."""
    offset = skip = 0 if span.start else layout.header_bytes
    rest = b""
    for block in read_blocks(span, _BLOCK_BYTES):
        records, rest = _split(layout, rest + block[skip:], span.path)
        skip = max(0, skip - len(block))
        if records:
            yield offset, records
            offset += len(records)
    if rest:
        yield offset, rest + b"\n"


def _split(layout: Layout, data: bytes, path: str) -> tuple[bytes, bytes]:
    end = layout.end_of_records(data)
    if len(data) - end > MAX_RECORD_BYTES:
        raise InputError(
            f"{path} has a row of over {MAX_RECORD_BYTES >> 20} MB, which begins "
            f"{data[end : end + 60]!r}. Look there for a quote that is never closed."
        )
    return data[:end], data[end:]
