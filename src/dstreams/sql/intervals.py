"""Reads intervals from text such as `1 day 2 hours`, or `1 02:30` with its fields."""

import datetime as dt
import re
from decimal import Decimal

from dstreams.sql import types as t
from dstreams.sql.errors import AnalysisException, ParseException
from dstreams.sql.expressions import Literal

_MONTHS = {"year": 12, "month": 1}
_MICROSECONDS = {
    "week": 604_800_000_000,
    "day": 86_400_000_000,
    "hour": 3_600_000_000,
    "minute": 60_000_000,
    "second": 1_000_000,
    "millisecond": 1000,
    "microsecond": 1,
}
_FIELD_OF = {"week": "day", "millisecond": "second", "microsecond": "second"}
_AMOUNT = r"\s*([+-]?)\s*(\d+\.?\d*|\.\d+)\s+([a-z]+?)s?\b\s*"
# How each field is written after the one before it, and its limit there.
_LATER = {"month": ("-", 12), "hour": (" ", 24), "minute": (":", 60), "second": (":", 60)}

UNITS = (*_MONTHS, *_MICROSECONDS)


def _invalid(text: str) -> ParseException:
    return ParseException(f"[INVALID_INTERVAL_FORMAT] {text!r} is no interval like '10 minutes'.")


def _amounts(text: str) -> list[tuple[Decimal, str]]:
    body = text.strip().lower().removeprefix("interval ")
    if not re.fullmatch(f"(?:{_AMOUNT})+", body):
        raise _invalid(text)
    found = re.findall(_AMOUNT, body)
    if any(unit not in UNITS or ("." in number and unit != "second") for _, number, unit in found):
        raise _invalid(text)
    return [(Decimal(sign + number), unit) for sign, number, unit in found]


def _total(amounts: list[tuple[Decimal, str]], sizes: dict[str, int]) -> int:
    return sum(int(number * sizes[unit]) for number, unit in amounts if unit in sizes)


def microseconds(text: str) -> int:
    """A fixed length of time, as windows and watermarks take."""
    amounts = _amounts(text)
    if _total(amounts, _MONTHS):
        raise AnalysisException(f"{text!r} has months or years, whose length varies. Use days.")
    return _total(amounts, _MICROSECONDS)


def _literal(amounts: list[tuple[Decimal, str]], fields: set[str]) -> Literal:
    for kind in (t.YearMonthIntervalType, t.DayTimeIntervalType):
        if fields <= set(kind.units):
            places = list(map(kind.units.index, fields))
            length = dt.timedelta(microseconds=_total(amounts, _MICROSECONDS))
            value = length if kind is t.DayTimeIntervalType else _total(amounts, _MONTHS)
            return Literal(value, kind(min(places), max(places)))
    raise ParseException("An interval cannot mix years or months with days or times.")


def of_units(text: str) -> Literal:
    amounts = _amounts(text)
    return _literal(amounts, {_FIELD_OF.get(unit, unit) for _, unit in amounts})


def of_fields(text: str, first: str, last: str) -> Literal:
    units = t.YearMonthIntervalType.units if first in _MONTHS else t.DayTimeIntervalType.units
    if first not in units or last not in units[units.index(first) + 1 :]:
        raise _invalid(f"{first} to {last}")
    fields = units[units.index(first) : units.index(last) + 1]
    later = "".join(rf"{_LATER[unit][0]}(\d\d?)" for unit in fields[1:])
    later = later.removesuffix(")") + r"(?:\.\d{1,9})?)" if last == "second" else later
    if not (found := re.fullmatch(rf"([+-]?)(\d+){later}", text.strip())):
        raise _invalid(text)
    numbers = [Decimal(found[1] + number) for number in found.groups()[1:]]
    amounts = list(zip(numbers, fields, strict=True))
    if any(abs(number) >= _LATER[unit][1] for number, unit in amounts[1:]):
        raise _invalid(text)
    return _literal(amounts, set(fields))
