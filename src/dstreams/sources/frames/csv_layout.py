"""Where a CSV file's header is, how it separates fields, and where its records end."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from dstreams.errors import SchemaError
from dstreams.sources.frames.columns import find_columns, loose_name
from dstreams.storage.lines import end_of_lines

SEPARATORS = ",;\t|"
MAX_RECORD_BYTES = 16 << 20
MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class Layout:
    separator: str
    # Whether spaces follow each separator, as in a file that was typed.
    spaced: bool
    # How many fields a row has, and which of them are the schema's columns.
    width: int
    positions: list[int]
    # The length of the header and all above it, not counting a BOM.
    header_bytes: int

    def rows(self, text: str) -> Iterator[list[str]]:
        """Yield the rows that are not empty, each with at least `width` fields."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        lines = io.StringIO(text, newline="").readlines()
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.spaced, strict=True
        )
        first_line = 0
        try:
            for row in reader:
                if _has_content(row):
                    if len(row) < self.width or _has_content(row[self.width :]):
                        raise SchemaError(
                            f"the row {lines[first_line].rstrip()[:100]!r} has {len(row)} fields, "
                            f"not {self.width}. Give every row a field for each column, and put "
                            f"quotes around values that contain {self.separator!r}."
                        )
                    yield row
                first_line = reader.line_num
        except csv.Error as error:
            raise SchemaError(
                f"the row {lines[first_line].rstrip()[:100]!r} has unbalanced quotes ({error}). "
                "Close each quoted value, and double the quotes inside it."
            ) from None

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


def find_header(head: bytes, wanted: Sequence[str], separators: str) -> Layout | None:
    """Find the first row that names every column. None if there may be only titles so far."""
    text = head.decode()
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
    header_bytes = len(text[:-negative_end].encode())
    return Layout(separator, spaced, len(names), find_columns(wanted, names), header_bytes)


def headerless(head: bytes, columns: int, separator: str) -> Layout:
    """The schema's columns come first, and the first row shows how many follow."""
    first_row, _ = next(_leading_rows(head.decode(), separator), ([], 0))
    return Layout(separator, False, max(columns, len(first_row)), list(range(columns)), 0)


def no_header(wanted: Sequence[str]) -> SchemaError:
    return SchemaError(
        f"no header names the columns {', '.join(wanted)}. Add one at the top, pass header=False "
        "if the columns are in the schema's order, or pass the file's separator."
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
