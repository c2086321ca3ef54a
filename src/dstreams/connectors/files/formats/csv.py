"""CSV files as frames.

Polars pads short rows with nulls and trips over a quote inside a bare field, so it only splits
blocks that are proven regular. Python's csv module splits the others. What is not a plain number
is given to Spellings as text.
"""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence

import polars as pl

from dstreams.connectors.files.formats.bad_rows import Chunk, Misfits
from dstreams.connectors.files.formats.columns import naming_file, report_lacking
from dstreams.connectors.files.formats.csv_layout import (
    MAX_RECORD_BYTES,
    SEPARATORS,
    CsvLayout,
    find_header,
    headerless,
    no_header,
)
from dstreams.connectors.files.formats.encoding import Encoding
from dstreams.connectors.files.formats.folders import folder_values, with_folder_columns
from dstreams.connectors.files.formats.json_values import JsonValues
from dstreams.connectors.files.formats.spellings import Spellings
from dstreams.errors import InputError, SchemaError
from dstreams.frames.schema import OnMisfit, refuse
from dstreams.pipeline.chunks import Frame
from dstreams.storage.lines import Span, end_of_lines, is_compressed

_BLOCK_BYTES = 2 << 20
_SCAN_BYTES = 256 << 10
_HEAD_BYTES = 64 << 10
# Beyond this the pattern of a regular block grows too large to be quick.
_MAX_CHECKED_WIDTH = 500


class Csv:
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
        encoding: str = "utf-8",
    ) -> None:
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError(f"separator must be one ASCII character, such as ';': {separator!r}.")
        if not isinstance(header, bool):
            raise TypeError(f"header must be True or False: {header!r}.")
        self.schema = schema
        self._separators = separator or SEPARATORS
        self._header = header
        self._encoding = Encoding(encoding)
        self.has_lines = self._encoding.has_plain_line_ends
        self._nulls = [null_values] if isinstance(null_values, str) else list(null_values)
        self._nested = JsonValues(Spellings(date_format, datetime_format))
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
        try:
            head = self._head(path, max(limit, os.path.getsize(path)))
        except SchemaError:  # The wrong encoding, which a worker reports.
            return self._encoding.last_line_end(path, start, limit)
        try:
            layout = self._layout(head[: end_of_lines(head)], self.schema)
        except SchemaError:
            # Unless the header is still inside quotes, hand it to a worker, which reports it.
            is_open = head.count(b'"') % 2
            return start if is_open else self._encoding.last_line_end(path, start, limit)
        if layout is None:
            return start
        span = Span(path, start, self._encoding.last_line_end(path, start, limit))
        rest, length = b"", 0
        for block in self._encoding.blocks(span, _SCAN_BYTES):
            records, rest = _split(layout, rest, block, path)
            length += len(records)
        if span.end > start and layout.end_of_records(rest + b"\n") > len(rest):
            # It ends in a CR, and last_line_end has seen that no LF follows.
            rest, length = b"", length + len(rest)
        # The first span holds the whole header, so that later ones have nothing to skip.
        if not start and (not length or length < layout.header_bytes):
            return start
        return span.end - self._encoding.stored_length(rest)

    @with_folder_columns
    def read(self, span: Span) -> Iterator[Chunk]:
        head = self._head(span.path, span.end)
        with naming_file(span.path):
            from_folders = folder_values(span, self.schema)
            layout = self._layout(head, from_folders)
            if layout is None:
                if head.strip():
                    raise no_header(self.schema.names())
                return
        for name, position in zip(self.schema, layout.positions, strict=True):
            if position is None and name not in from_folders:
                report_lacking(name, layout.names)
        # Spreadsheets pad a table with empty rows. In the parts that Spark and sinks.Files write,
        # and in a file of one column, such a row is how nulls are spelt.
        keeps_empty = layout.width == 1 or os.path.basename(span.path).startswith("part-")
        places = self._encoding.places(span)
        for offset, records in self._record_blocks(layout, span):
            if (frame := self._regular_frame(layout, records, keeps_empty)) is not None:
                yield Frame(frame)
            else:
                yield from self._row_by_row(layout, records, keeps_empty, places.after(offset))

    def _head(self, path: str, limit: int) -> bytes:
        """The first lines of the file, which hold its header."""
        head = b""
        for block in self._encoding.blocks(Span(path, 0, limit), _HEAD_BYTES):
            head += block
            if len(head.strip()) >= _HEAD_BYTES // 2:
                break
        return head

    def _layout(self, head: bytes, optional: Collection[str]) -> CsvLayout | None:
        if self._header:
            return find_header(head, self.schema.names(), self._separators, optional)
        return headerless(head, self.schema.names(), self._separators[0], optional)

    def _record_blocks(self, layout: CsvLayout, span: Span) -> Iterator[tuple[int, bytes]]:
        """Yield the records below the header in blocks of whole lines, each after its offset."""
        offset = skip = 0 if span.start else layout.header_bytes
        rest = b""
        for block in self._encoding.blocks(span, _BLOCK_BYTES):
            records, rest = _split(layout, rest, block[skip:], span.path)
            skip = max(0, skip - len(block))
            if records:
                yield offset, records
                offset += len(records)
        if rest:
            yield offset, rest + b"\n"

    def _regular_frame(
        self, layout: CsvLayout, records: bytes, keeps_empty: bool
    ) -> pl.DataFrame | None:
        """None if the block is not regular, or if it has a bad row."""
        with contextlib.suppress(SchemaError, UnicodeDecodeError):
            # Polars reads plain numbers as it splits. Other spellings need the text.
            attempts = (self._numbers, {}) if self._numbers else ({},)
            for numbers in attempts if _is_regular(layout, records) else ():
                with contextlib.suppress(pl.exceptions.PolarsError):
                    if cells := self._split_regular(layout, records, numbers, keeps_empty):
                        return self._frame(cells, refuse)
        return None

    def _split_regular(
        self, layout: CsvLayout, records: bytes, numbers: dict[int, pl.DataType], keeps_empty: bool
    ) -> dict[str, pl.Series] | None:
        """None if Python has to decide. `numbers` are types, by position in the schema."""
        # A header of our own also keeps Polars from taking the first bytes for a zlib signature.
        names = [f"c{position}" for position in range(layout.width)]
        header = layout.separator.join(f'"{name}"' for name in names) + "\n"
        wanted = {i: names[at] for i, at in enumerate(layout.positions) if at is not None}
        types = dict.fromkeys(names, pl.String()) | {
            wanted[i]: dtype for i, dtype in numbers.items() if i in wanted
        }
        scan = pl.scan_csv(header.encode() + records, separator=layout.separator, schema=types)
        frame = scan.select(wanted.values()).collect()
        typed = [column for column in frame if column.dtype != pl.String]
        if any(column.dtype.is_float() and column.is_infinite().any() for column in typed):
            return None
        if not keeps_empty and all(column.has_nulls() for column in typed):
            # Whether such a row is empty depends on the fields that were left out.
            blank = frame
            for name in frame.columns:
                cell = pl.col(name).cast(pl.String)
                blank = blank.filter(cell.str.strip_chars().fill_null("") == "")
            if blank.height:
                return None
        return {name: frame[wanted[i]] for i, name in enumerate(self.schema) if i in wanted}

    def _row_by_row(
        self, layout: CsvLayout, records: bytes, keeps_empty: bool, place: Callable[[int], str]
    ) -> Iterator[Chunk]:
        rows = list(layout.rows(records.decode(errors="surrogateescape"), keeps_empty))
        misfits = Misfits({index: row.error for index, row in enumerate(rows) if row.error})
        cells = {
            name: self._as_text([row.cells[position] for row in rows], misfits.add)
            for name, position in zip(self.schema, layout.positions, strict=True)
            if position is not None
        }
        return misfits.set_apart(
            self._frame(cells, misfits.add),
            lambda index: rows[index].text.rstrip("\r\n"),
            lambda index: place(rows[index].line),
        )

    def _as_text(self, cells: list[str | None], on_misfit: OnMisfit) -> pl.Series:
        try:
            "".join(filter(None, cells)).encode()
        except UnicodeEncodeError:
            for index, cell in enumerate(cells):
                try:
                    (cell or "").encode()
                except UnicodeEncodeError as error:
                    raw = error.object.encode(errors="surrogateescape")
                    on_misfit(index, self._encoding.undecodable(raw))
                    cells[index] = None
        return pl.Series(cells, dtype=pl.String)

    def _frame(self, cells: dict[str, pl.Series], on_misfit: OnMisfit) -> pl.DataFrame:
        height = max(map(len, cells.values()), default=0)
        return pl.DataFrame(
            [
                self._parse(cells[name].alias(name), dtype, on_misfit)
                if name in cells
                else pl.Series(name, dtype=dtype).extend_constant(None, height)
                for name, dtype in self.schema.items()
            ]
        )

    def _parse(self, text: pl.Series, dtype: pl.DataType, on_misfit: OnMisfit) -> pl.Series:
        if text.dtype != pl.String:
            return text
        nulls = self._nulls
        # Of these types, "" is a value.
        if not isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Binary):
            text, nulls = text.str.strip_chars(), [*nulls, ""]
        elif isinstance(dtype, pl.Enum) and "" not in dtype.categories:
            nulls = [*nulls, ""]
        if nulls:
            is_null = text.is_in(nulls) if len(nulls) > 1 else text == nulls[0]
            if is_null.any():
                text = pl.select(pl.when(~is_null).then(text)).to_series()
        if dtype.is_float() or isinstance(dtype, pl.Duration | pl.Binary):
            # The mark that keeps a spreadsheet from taking -inf or -PT1S for a formula.
            text = text.str.strip_prefix("'")
        if dtype.is_nested():
            return self._nested.parse(text, dtype, on_misfit)

        def advise(index: int, error: SchemaError) -> None:
            on_misfit(index, SchemaError(f"{error} If it means no value, list it in null_values."))

        return self._spellings.parse(text, dtype, advise)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _is_regular(layout: CsvLayout, records: bytes) -> bool:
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


def _split(layout: CsvLayout, rest: bytes, block: bytes, path: str) -> tuple[bytes, bytes]:
    """The whole records in what the last call left and a new block, and what is left now."""
    data = rest + block
    # Whole lines are left only by an open quote, and doubled quotes do not close it.
    stays_open = rest.endswith(b"\n") and b'"' not in block.replace(b'""', b"")
    end = 0 if stays_open else layout.end_of_records(data)
    if len(data) - end > MAX_RECORD_BYTES:
        raise InputError(
            f"{path} has a row of over {MAX_RECORD_BYTES >> 20} MB, which begins "
            f"{data[end : end + 60]!r}. Look there for a quote that is never closed."
        )
    return data[:end], data[end:]
