"""The Gregorian calendar over days since 1970, and over microseconds on a wall clock."""

from __future__ import annotations

import polars as pl

from dstreams.sql.kernels.series import where

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# The calendar repeats every 400 years, weekdays too. So far dates are moved into Polars' range.
CYCLE_DAYS = 146_097


def field(days: pl.Series, name: str) -> pl.Series:
    """A part of each date, by the name of Polars' method for it."""
    days = days.cast(pl.Int64)
    part: pl.Series = getattr((days % CYCLE_DAYS).cast(pl.Date).dt, name)().cast(pl.Int64)
    return part + days // CYCLE_DAYS * 400 if name in ("year", "iso_year") else part


def first_day(months: pl.Series) -> pl.Series:
    """The first day of each month, counted from January of the year 0."""
    # A year that begins in March has its leap day at the end.
    year, month = (months - 2) // 12, (months - 2) % 12
    return year * 365 + year // 4 - year // 100 + year // 400 + (month * 153 + 2) // 5 - 719_468


def month_number(days: pl.Series) -> pl.Series:
    return field(days, "year") * 12 + field(days, "month") - 1


def days_of(year: pl.Series, month: pl.Series, day: pl.Series) -> pl.Series:
    """Null where there is no such date."""
    months = year.cast(pl.Int64) * 12 + month - 1
    days = first_day(months) + day - 1
    return where(month.is_between(1, 12) & (day >= 1) & (days < first_day(months + 1)), days)


def time_of(hour: pl.Series, minute: pl.Series, second: pl.Series) -> pl.Series:
    """Microseconds since midnight, or null where there is no such time."""
    is_valid = hour.is_between(0, 23) & minute.is_between(0, 59) & second.is_between(0, 59)
    return where(
        is_valid, hour.cast(pl.Int64) * HOUR + (minute.cast(pl.Int64) * 60 + second) * SECOND
    )


def midnight(days: pl.Series) -> pl.Series:
    """Null for a day that a timestamp cannot hold."""
    days = days.cast(pl.Int64)
    return where(days.abs() < 2**63 // DAY, days * DAY)


def add_months(days: pl.Series, months: pl.Series) -> pl.Series:
    """A day past the end of the new month becomes its last."""
    target = month_number(days) + months
    moved, last = first_day(target) + field(days, "day") - 1, first_day(target + 1) - 1
    return where(moved > last, last, moved)
