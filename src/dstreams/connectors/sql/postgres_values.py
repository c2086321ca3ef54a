"""Spells values for PostgreSQL's COPY, and refuses those that a column would change."""

import math
import re
import struct
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from itertools import chain
from typing import Any
from uuid import UUID

import msgspec

from dstreams.connectors.sql.column_types import Types
from dstreams.connectors.sql.database import Block, changed_by_column
from dstreams.connectors.stores.cells import (
    NESTED,
    as_json,
    check_unicode,
    in_utc,
    loose_json,
    plain,
    unfit,
)
from dstreams.connectors.stores.tables import RowBlock, flattened

# Without its brackets, a JSON array of scalars is a line of CSV in this dialect, as long as it
# escapes only quotes and backslashes. msgspec writes those several times faster than psycopg.
AS_CSV = "(FORMAT csv, ESCAPE E'\\\\', NULL 'null')"
_OTHER_ESCAPE = re.compile(rb'\\[^"\\]')
_NOT_IN_JSON = {"bytes", "duration", "json"}
_LINES = msgspec.json.Encoder()

_INTEGERS = ("smallint", "integer", "bigint")
_FLOATS = ("real", "double precision")
# Columns that parse their input, so that its spelling leaves no trace.
_PARSING = (*_INTEGERS, *_FLOATS, "numeric", "boolean", "date", "time", "uuid", "bytea", "interval")
_SCALE = re.compile(r"numeric\(\d+,(-?\d+)\)")
_PADDED = re.compile(r"\s*(\+|-?0\d)")


def encode(table: RowBlock, types: Types) -> bytes | list[Any]:
    """JSON lines where they can pass for CSV, and otherwise the cells."""
    if lines := _as_lines(table, types):
        return lines
    for index, (name, found) in enumerate(zip(table.names, types, strict=True)):
        if "text" in found:
            check_unicode(texts := [v for v in table.column(index) if type(v) is str])
            if culprit := next((text for text in texts if "\0" in text), None):
                raise unfit(culprit, "PostgreSQL's text cannot hold a NUL", name)
        if "json" in found and re.search(r"(?<!\\)(\\\\)*\\u0000", loose_json(table.column(index))):
            raise unfit("\0", "PostgreSQL's JSON cannot hold a NUL", name)
    return table.cells


def decode(payload: bytes | list[Any]) -> list[Any]:
    if isinstance(payload, list):
        return payload
    return flattened(msgspec.json.Decoder().decode_lines(payload))


def spelled(table: RowBlock, columns: list[str]) -> RowBlock:
    """The cells for psycopg, spelled as in JSON lines. `columns` are the types in the database."""
    cells = list(table.cells)
    for index, column in enumerate(columns):
        values = table.column(index)
        if column.endswith("[]"):
            values = [_as_array(value, column.startswith("json")) for value in values]
        elif not (column.startswith(_PARSING) or set(map(type, values)) <= {str, int, type(None)}):
            values = list(map(_spelled, values))
        cells[index :: len(columns)] = values
    return table._replace(cells=cells)


def check_kept(block: Block, columns: list[str]) -> None:
    """Refuse a value that the type of its column would cut or round."""
    names, types, payload = block
    table = None
    for index, (found, column) in enumerate(zip(types, columns, strict=True)):
        if is_kept := _test_for(found - {None}, column, payload):
            table = table or RowBlock(names, decode(payload))
            for value in table.column(index):
                if value is not None and not is_kept(value):
                    raise changed_by_column(value, names[index], column)


def _test_for(found: set[Any], column: str, payload: Any) -> Callable[[Any], bool] | None:
    """None where every value of these types is either kept, or refused by the server."""
    if "bytes" in found and column != "bytea":
        return lambda value: type(value) is not bytes
    if column == "date" and found - {"date"}:
        return lambda value: not re.search(r"[T ][0:.]*[1-9]", str(value))
    if column.startswith("time ") and found & {"datetime", "zoned datetime"}:
        return lambda value: not re.match(r"\d+-", str(value))
    if column in _FLOATS and found - {"float"}:
        return lambda value: _is_number_kept(value, lambda number: _fits_float(number, column))
    if (match := _SCALE.fullmatch(column)) and found - {"float"}:
        scale = int(match[1])
        if "text" in found or scale < 0 or ("decimal" in found and _may_exceed(payload, scale)):
            return lambda value: _is_number_kept(value, lambda number: _fits_scale(number, scale))
    elif column in (*_INTEGERS, "numeric") and "text" in found:
        return lambda value: not _PADDED.match(value) if type(value) is str else True
    return None


def _may_exceed(payload: bytes | list[Any], scale: int) -> bool:
    """Spares decoding the lines where no quoted numeral has more decimal places."""
    if isinstance(payload, list) or b"E-" in payload:
        return True
    return bool(re.search(rb'\.\d{%d}\d+"' % scale, payload))


def _is_number_kept(value: Any, fits: Callable[[Decimal], bool]) -> bool:
    # A float is approximate already, and a column's precision is the usual way to round one.
    if type(value) not in (int, str, Decimal):
        return True
    if type(value) is str and _PADDED.match(value):
        return False
    try:
        number = Decimal(value)
    except InvalidOperation:  # The server says what is wrong with it.
        return True
    return not number.is_finite() or fits(number)


def _fits_float(number: Decimal, column: str) -> bool:
    stored = float(number)
    if column == "real" and abs(stored) < 3.4e38:
        [stored] = struct.unpack("f", struct.pack("f", stored))
        return number in (Decimal(stored), Decimal(f"{stored:.7g}"))
    return number in (Decimal(stored), Decimal(repr(stored)))


def _fits_scale(number: Decimal, scale: int) -> bool:
    _, digits, exponent = number.as_tuple()
    excess = -int(exponent) - scale
    return excess <= 0 or not any(digits[-excess:])


def _spelled(value: Any) -> Any:
    if isinstance(value, NESTED):
        return as_json(value)
    if isinstance(value, datetime):
        value = in_utc(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int | float | Decimal | date | time | UUID):
        return _LINES.encode(value).decode().strip('"')
    return value


def _as_array(value: Any, of_json: bool) -> Any:
    if not isinstance(value, list | tuple):
        return _spelled(plain(value))
    if of_json:
        # Text is taken for JSON already, as in a column of JSON.
        return [item if item is None or type(item) is str else as_json(item) for item in value]
    return [_as_array(item, of_json) for item in value]


def _as_lines(table: RowBlock, types: Types) -> bytes | None:
    if any(found & _NOT_IN_JSON for found in types):
        return None
    try:
        lines = _LINES.encode_lines(table.rows())
    except UnicodeEncodeError:
        return None
    if b"\\" in lines and _OTHER_ESCAPE.search(lines):
        return None
    # JSON spells NaN and infinity as null.
    floats = (table.column(index) for index, found in enumerate(types) if "float" in found)
    if b"null" in lines and not all(
        math.isfinite(value) for value in chain.from_iterable(floats) if type(value) is float
    ):
        return None
    return lines
