"""Where a CSV file's header is, how it separates fields, and where its records end."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from dstreams.connectors.files.formats.columns import find_columns, loose_name, not_among
from dstreams.errors import SchemaError
from dstreams.storage.lines import MAX_LINE_BYTES, end_of_lines

SEPARATORS = ",;\t|"
MAX_RECORD_BYTES = 16 << 20
MAX_TITLE_ROWS = 20


class CsvRow(NamedTuple):
    # The index of its first line among those that were split.
    line: int
    text: str
    # An empty field is None, unless it has quotes.
    cells: Sequence[str | None]
    error: SchemaError | None = None


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    # Whether spaces follow each separator, as in a file that was typed.
    spaced: bool
    # How many fields a row has, and which of them are the schema's columns.
    width: int
    positions: list[int | None]
    # The length of the header and all above it, not counting a BOM.
    header_bytes: int
    names: tuple[str, ...] = ()

    def rows(self, text: str, keeps_empty: bool) -> Iterator[CsvRow]:
        """Yield the rows, each with at least `width` cells. With an error they are all None."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        lines = io.StringIO(text, newline="").readlines()
        first = 0
        while first < len(lines):
            start = first
            reader = csv.reader(
                map(lines.__getitem__, range(start, len(lines))),
                delimiter=self.separator,
                skipinitialspace=self.spaced,
                strict=True,
            )
            try:
                for cells in reader:
                    end = start + reader.line_num
                    if row := self._row(first, "".join(lines[first:end]), cells, keeps_empty):
                        yield row
                    first = end
            except csv.Error as error:
                # Only its first line is given up, or a stray quote would take good rows with it.
                yield self._bad_row(
                    first,
                    lines[first],
                    f"has unbalanced quotes ({error}). "
                    "Close each quoted value, and double the quotes inside it.",
                )
                first += 1

    def _row(self, line: int, text: str, cells: list[str], keeps_empty: bool) -> CsvRow | None:
        cells = cells or [""]
        is_whole = len(cells) >= self.width
        if not (_has_content(cells) or (is_whole and (keeps_empty or '"' in text))):
            return None
        if not is_whole or _has_content(cells[self.width :]):
            return self._bad_row(
                line,
                text,
                f"has {len(cells)} fields, not {self.width}. Give every row a field for each "
                f"column, and put quotes around values that contain {self.separator!r}.",
            )
        return CsvRow(line, text, self._with_nulls(text, cells) if "" in cells else cells)

    def _bad_row(self, line: int, text: str, fault: str) -> CsvRow:
        error = SchemaError(f"the row {text.rstrip()[:100]!r} {fault}")
        return CsvRow(line, text, [None] * self.width, error)

    def _with_nulls(self, text: str, cells: list[str]) -> list[str | None]:
        """The csv module does not say which fields had quotes, so find each one in the text."""
        values: list[str | None] = []
        position = 0
        for cell in cells:
            while self.spaced and text.startswith(" ", position):
                position += 1
            is_quoted = text.startswith('"', position)
            values.append(cell if cell or is_quoted else None)
            position += len(cell) + 1 + (cell.count('"') + 2 if is_quoted else 0)
        return values

    def end_of_records(self, data: bytes) -> int:
        """The length of the whole records in `data`, which begins with a record."""
        end = end_of_lines(data)
        while (opening := self._open_quote(data, end)) is not None:
            end = max(data.rfind(b"\n", 0, opening), data.rfind(b"\r", 0, opening)) + 1
        return end

    def _open_quote(self, data: bytes, end: int) -> int | None:
        """Where the quoted field that is still open at `end` begins, if one is."""
        last_quote = data.rfind(b'"', 0, end)
        if last_quote < 0:
            return None
        borders = re.escape(self.separator.encode()) + rb"\r\n"
        spaces = b" " if self.spaced else b""
        # A lone quote after ordinary text closes a field, or is part of a bare one like 5" disk.
        # No field is open after it either way, so only the rest has to be scanned.
        settled = re.compile(rb'(?s).*[^"%b%b]"(?!")' % (borders, spaces))
        quoted = re.compile(rb'(?<![^%b])%b"[^"]*(?:""[^"]*)*("?)' % (borders, spaces and b" *"))
        known = settled.match(data, 0, last_quote + 1)
        for field in quoted.finditer(data, known.end() if known else 0, last_quote + 1):
            if not field[1]:
                return field.start()
        return None


def find_header(
    head: bytes, wanted: Sequence[str], separators: str, optional: Collection[str]
) -> CsvLayout | None:
    """Find the first row that names the most columns. None if there may be only titles so far."""
    text = head.decode(errors="surrogateescape")
    keys = {loose_name(name) for name in wanted}
    candidates = []
    for separator in separators:
        for row, end in islice(_leading_rows(text, separator), MAX_TITLE_ROWS + 1):
            matches = len(keys.intersection(loose_name(cell.strip(' "')) for cell in row))
            candidates.append((matches, -end, len(row), separator, row))
    if not candidates:
        return None
    matches, negative_end, _, separator, row = max(candidates, key=lambda c: c[:3])
    if not matches:
        if len(list(islice(_leading_rows(text, separator), MAX_TITLE_ROWS + 1))) > MAX_TITLE_ROWS:
            raise no_header(wanted)
        return None
    names = [cell.strip().strip('"') if cell[:1] == " " else cell for cell in row]
    while not names[-1].strip():
        names.pop()
    spaced = len(names) > 1 and all(cell[:1] == " " for cell in row[1 : len(names)])
    header_bytes = len(text[:-negative_end].encode(errors="surrogateescape"))
    positions = find_columns(wanted, names)
    lacking = [name for name, at in zip(wanted, positions, strict=True) if at is None]
    if len(names) > len(wanted) - len(lacking):
        # One of the file's other columns may be the same column under another name.
        for name in lacking:
            if name not in optional:
                fix = "If the file is older than the column, put its other columns in the schema."
                raise not_among(name, names, fix)
    return CsvLayout(separator, spaced, len(names), positions, header_bytes, tuple(names))


def headerless(
    head: bytes, wanted: Sequence[str], separator: str, optional: Collection[str]
) -> CsvLayout:
    """The schema's columns come first, and the first row shows how many follow."""
    first_row, _ = next(_leading_rows(head.decode(errors="replace"), separator), ([], 0))
    stored = [name for name in wanted if name not in optional or len(first_row) >= len(wanted)]
    positions = [stored.index(name) if name in stored else None for name in wanted]
    return CsvLayout(separator, False, max(len(stored), len(first_row)), positions, 0)


def no_header(wanted: Sequence[str]) -> SchemaError:
    return SchemaError(
        f"no header names the columns {', '.join(wanted)}. Add one at the top, pass header=False "
        "if the columns are in the schema's order, or pass the file's separator or encoding."
    )


def _leading_rows(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """Yield the rows that are not empty, and the offset at which each ends."""
    lines = io.StringIO(text, newline="")
    try:
        for row in csv.reader(lines, delimiter=separator):
            if _has_content(row):
                yield row, lines.tell()
    except csv.Error:  # An endless field, as the wrong separator can produce.
        return


def _has_content(cells: list[str]) -> bool:
    return bool("".join(cells).strip())
