"""Typed values from the text that spells them. What is ambiguous or would be rounded is refused."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from dstreams.frames.schema import OnMisfit, misfit, refuse

_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
# Only spellings in which day and month cannot be mistaken for each other.
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y"]
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_MOMENTS = [
    *(f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for zone in ("", "%#z") for gap in "T "),
    *("%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M%#z", "%Y-%m-%d %H:%M%#z", "%Y-%m-%d %H:%M:%S%.f %#z"),
    *_DAYS,
    *(f"{day} {clock}" for day in _DAYS for clock in _CLOCKS),
]
_FRACTION_DIGITS = {"ms": 3, "us": 6, "ns": 9}
_EXPONENT = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][+-]?[0-9]{1,3}")
_DURATION = re.compile(
    r"(-?)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d+))?S)?)?", re.ASCII
)


def require_spellable(format_name: str, schema: pl.Schema, nested: bool) -> None:
    for name, dtype in schema.items():
        if dtype.is_nested() and not nested:
            raise TypeError(
                f"The {format_name} format cannot hold column {name!r} of type {dtype}. "
                "Read it as text or a number, and convert it in mapFrames."
            )


@dataclass(frozen=True)
class Spellings:
    """How a file writes numbers and dates. The formats are those of Polars' `strptime`."""

    date_format: str | None = None
    datetime_format: str | None = None
    decimal_comma: bool = False

    def parse(self, text: pl.Series, dtype: pl.DataType, on_misfit: OnMisfit = refuse) -> pl.Series:
        """Convert a String column. Nulls stay, and any other value that becomes one is a misfit."""
        if dtype == pl.String:
            return text
        column = pl.Series(dtype=dtype).extend_constant(None, len(text))
        for reading in self._readings(text, dtype):
            column = column.fill_null(reading) if column.count() else reading
            if column.null_count() == text.null_count():
                return column.alias(text.name)
        unread = column.is_null() & text.is_not_null()
        for index, value in zip(unread.arg_true(), text.filter(unread), strict=True):
            on_misfit(index, misfit(text.name, dtype, value, self._fix(value, dtype)))
        return column.alias(text.name)

    def _readings(self, text: pl.Series, dtype: pl.DataType) -> Iterator[pl.Series]:
        """Ways to read the text, the usual one first. Each is null where it does not apply."""
        if dtype.is_numeric() and self.decimal_comma:
            text = _only(text, ~text.str.contains(".", literal=True)).str.replace(",", ".")
        if dtype.is_integer():
            yield text.cast(dtype, strict=False)
            # Not three zeros: "1.000" is a thousand in much of the world.
            yield text.str.replace(r"\.00?$", "").cast(dtype, strict=False)
        elif dtype.is_float():
            number = text.cast(dtype, strict=False)
            if number.is_infinite().any():
                number = _only(number, ~(number.is_infinite() & text.str.contains(r"\d")))
            yield number
        elif isinstance(dtype, pl.Decimal):
            unrounded = rf"^[+-]?\d*(\.\d{{0,{dtype.scale}}}0*)?$"
            yield _only(text, text.str.contains(unrounded)).cast(dtype, strict=False)
            text = pl.Series([_without_exponent(value) for value in text], dtype=pl.String)
            yield _only(text, text.str.contains(unrounded)).cast(dtype, strict=False)
        elif isinstance(dtype, pl.Duration):
            digits = _FRACTION_DIGITS[dtype.time_unit]
            yield pl.Series([_ticks(value, digits) for value in text], dtype=pl.Int64).cast(dtype)
        elif dtype == pl.Binary:
            yield text.str.decode("base64", strict=False)
        elif dtype == pl.Boolean:
            yield text.str.to_lowercase().replace_strict(
                _BOOLEANS, default=None, return_dtype=dtype
            )
        elif dtype == pl.Time:
            yield from (text.str.to_time(clock, strict=False) for clock in _CLOCKS)
        elif dtype == pl.Date:
            yield from self._dates(text)
        elif isinstance(dtype, pl.Datetime):
            yield from self._moments(text, dtype)
        else:
            yield text.cast(dtype, strict=False)

    def _dates(self, text: pl.Series) -> Iterator[pl.Series]:
        if self.date_format:
            yield text.str.to_date(self.date_format, strict=False)
            return
        # Spreadsheets and pandas write a date as its midnight.
        text = _with_full_year(text).str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "")
        yield from (text.str.to_date(day, strict=False) for day in _DAYS)

    def _moments(self, text: pl.Series, dtype: pl.Datetime) -> Iterator[pl.Series]:
        too_fine = rf":\d\d\.\d{{{_FRACTION_DIGITS[dtype.time_unit]}}}\d*[1-9]"
        text = _only(text, ~text.str.contains(too_fine))
        if not self.datetime_format:
            text = _with_full_year(text)
        for spelling in [self.datetime_format] if self.datetime_format else _MOMENTS:
            # Microseconds first, because nanoseconds overflow outside the years 1678 to 2261.
            unit = dtype.time_unit
            moments = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
            if unit == "ns":
                in_range = _only(text, moments.dt.year().is_between(1678, 2261))
                moments = in_range.str.to_datetime(spelling, time_unit=unit, strict=False)
            yield _in_zone(moments.dt.cast_time_unit(unit), dtype.time_zone)

    def _fix(self, value: str, dtype: pl.DataType) -> str:
        if dtype == pl.Date:
            return "Write a real date as 2024-12-31, or pass a date_format such as '%d/%m/%Y'."
        if dtype == pl.Datetime:
            return (
                "Write a real time as 2024-12-31T23:59:59, no finer than the column's unit and "
                "with its offset when clocks change, or pass a datetime_format such as "
                "'%d/%m/%Y %H:%M'."
            )
        if dtype == pl.Duration:
            return "Write a duration as P1DT2H3M4.5S, no finer than the column's unit."
        if dtype == pl.Binary:
            return "Write bytes in base64."
        if dtype.is_numeric() and ("." if self.decimal_comma else ",") in value:
            return (
                "Write numbers without thousands separators, and pass decimal_comma=True "
                "only if a comma marks their decimals."
            )
        return ""


def _only(column: pl.Series, keep: pl.Series) -> pl.Series:
    """The column with nulls where `keep` is false."""
    return column if keep.all() else pl.select(pl.when(keep).then(column)).to_series()


def _without_exponent(text: str | None) -> str | None:
    return format(Decimal(text), "f") if text and _EXPONENT.fullmatch(text) else None


def _ticks(text: str | None, digits: int) -> int | None:
    """An ISO 8601 duration in units of so many decimals of a second, if it is a whole number."""
    if not text or len(text) > 100 or not (match := _DURATION.fullmatch(text)):
        return None
    sign, days, hours, minutes, seconds, fraction = match.groups("0")
    if fraction[digits:].strip("0"):
        return None
    whole = ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + int(seconds)
    ticks = int(f"{sign}{whole}{fraction[:digits].ljust(digits, '0')}")
    return ticks if abs(ticks) < 2**63 else None


def _with_full_year(text: pl.Series) -> pl.Series:
    # %Y alone would read 01/02/03 as a day in the year 1.
    return _only(text, text.str.contains(r"^(\d{4}[-/.]|\d{8}( |$)|[^:]*[a-zA-Z][^:]*[ -]\d{4})"))


def _in_zone(moments: pl.Series, zone: str | None) -> pl.Series:
    """Text without an offset is local to the column's zone. A column without one holds UTC."""
    if zone and getattr(moments.dtype, "time_zone", None):
        return moments.dt.convert_time_zone(zone)
    return moments.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
