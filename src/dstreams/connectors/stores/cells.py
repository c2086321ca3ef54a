"""Spells values for stores that have few types."""

import contextlib
import math
import numbers
import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec

from dstreams.errors import SchemaError

INT64 = range(-(2**63), 2**63)
NESTED = (Mapping, list, tuple, set, frozenset)

_EXACT = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)
_MOST_ZEROS = 100


def plain(value: Any) -> Any:
    """The built-in value behind an enum, a NumPy number, or a subclass of a built-in type."""
    if isinstance(value, Enum):
        return plain(value.value)
    if type(value).__module__ == "numpy":
        return value.tolist()
    if isinstance(value, bool):
        return value
    for kind, convert in _BUILT_IN:
        if isinstance(value, kind):
            return convert(value)
    return value


def as_text(value: Any) -> str | bytes:
    """Text and bytes as they are, times in ISO format and UTC, and anything nested as JSON."""
    match value := plain(value):
        case str() | bytes():
            return value
        case bool():
            return "true" if value else "false"
        case int() | float() | Decimal() | UUID():
            return str(value)
        case datetime():
            return in_utc(value).isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return str(msgspec.to_builtins(value))
    return as_json(value)


def in_utc(moment: datetime) -> datetime:
    """So that one instant has one spelling. A time without a zone stays as it is."""
    return moment if moment.utcoffset() is None else moment.astimezone(UTC)


def as_key(value: Any) -> Any:
    """So that equal decimals have one spelling, which has no zeros at the end of a fraction."""
    if not (isinstance(value, Decimal) and value.is_finite()):
        return value
    shortest = value.normalize(_EXACT) or Decimal(0)
    is_written_out = 0 < int(shortest.as_tuple().exponent) <= _MOST_ZEROS
    return shortest.quantize(1, context=_EXACT) if is_written_out else shortest


def as_json(value: Any) -> str:
    text = loose_json(value)
    if "null" in text:
        _check_finite(value)
    return text


def loose_json(value: Any) -> str:
    """JSON in which NaN and infinity have become null."""
    try:
        return _JSON.encode(value).decode()
    except (TypeError, ValueError) as error:
        raise unfit(value, str(error)) from None


def as_texts(values: list[Any]) -> list[Any]:
    """`as_text` of each value, but None stays None."""
    kinds = set(map(type, values))
    if kinds == {str}:
        check_unicode(values)
        return values
    if kinds <= {int, float}:
        return list(map(repr, values))
    if kinds == {dict}:
        with contextlib.suppress(TypeError, ValueError):  # One at a time, the culprit is named.
            lines = _JSON.encode_lines(values).decode()
            if "null" in lines:
                _check_finite(values)
            return lines.split("\n")[:-1]
    texts = [None if value is None else as_text(value) for value in values]
    check_unicode([text for text in texts if type(text) is str])
    return texts


def check_unicode(texts: list[str]) -> None:
    try:
        "".join(texts).encode()
    except UnicodeEncodeError as error:
        culprit = next(text for text in texts if error.object[error.start] in text)
        raise unfit(culprit, "it holds a lone surrogate, which UTF-8 cannot spell") from None


def unfit(value: Any, why: str, column: str | None = None) -> SchemaError:
    place = "" if column is None else f" in column {column!r}"
    return SchemaError(f"{value!r:.200}{place} cannot be stored: {why}. Map it to another value.")


def _check_finite(value: Any) -> None:
    # A search of the packed value spares most values the walk.
    with contextlib.suppress(OverflowError):
        if not _PACKED_NON_FINITE.search(_PACKED.encode(value)):
            return
    pending = [msgspec.to_builtins(value, enc_hook=_for_json)]
    while pending:
        item = pending.pop()
        if isinstance(item, NESTED):
            pending += item.values() if isinstance(item, Mapping) else item
        elif isinstance(item, float) and not math.isfinite(item):
            raise unfit(item, "JSON would turn it into a null")


def _for_json(value: Any) -> Any:
    if isinstance(value, NESTED):
        return dict(value) if isinstance(value, Mapping) else list(value)
    if type(simple := plain(value)) is type(value):
        raise TypeError(f"a {type(value).__name__} has no spelling")
    return simple


_JSON = msgspec.json.Encoder(enc_hook=_for_json)
_PACKED = msgspec.msgpack.Encoder(enc_hook=_for_json)
_PACKED_NON_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")
_BUILT_IN: list[tuple[Any, Callable[[Any], Any]]] = [
    (str, str.__str__),
    (numbers.Integral, int),
    (float, float),
    (bytes | bytearray | memoryview, bytes),
]
