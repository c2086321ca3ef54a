"""Exact decimal arithmetic on unscaled 128-bit integers, and in Python where those would overflow.

Polars' own decimals round half to even and keep the operands' scale, so they only carry values.
"""

from __future__ import annotations

import decimal
import re
from collections.abc import Callable
from typing import Any

import polars as pl

from dstreams.sql.kernels.series import each, patched, where

EXACT = decimal.Context(prec=400, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,9})?")
_SPACE = "".join(map(chr, range(33)))
_ROOM = 2**125

# Takes unscaled values, as integers or as expressions, and gives a numerator and denominator.
Ratio = Callable[..., tuple[Any, Any]]


def scale_of(values: pl.Series) -> int:
    return values.dtype.scale if isinstance(values.dtype, pl.Decimal) else 0


def unscaled(values: pl.Series) -> pl.Series:
    return values.to_physical().cast(pl.Int128)


def scaled(whole: pl.Series, dtype: pl.Decimal) -> pl.Series:
    """Decimals from unscaled values, with null for those that do not fit."""
    whole, limit = whole.cast(pl.Int128), 10 ** (dtype.precision or 38)
    return where(whole.is_between(-limit, limit, closed="none"), whole).reinterpret(dtype=dtype)


def rounded(numerator: Any, denominator: Any, mode: str) -> Any:
    """Divides whole numbers, or expressions, rounding by a mode of the `decimal` module."""
    if mode == decimal.ROUND_FLOOR:
        return numerator // denominator
    if mode == decimal.ROUND_CEILING:
        return 0 - (0 - numerator) // denominator
    size, step = abs(numerator), abs(denominator)
    whole = size // step
    if mode != decimal.ROUND_DOWN:
        excess = size % step * 2 - step
        is_up = excess >= 0 if mode == decimal.ROUND_HALF_UP else excess + whole % 2 > 0
        whole = whole + is_up
    is_negative = (numerator < 0) != (denominator < 0)
    if isinstance(whole, pl.Expr):
        return pl.when(is_negative).then(0 - whole).otherwise(whole)
    return -whole if is_negative else whole


def compute(
    ratio: Ratio, dtype: pl.Decimal, *columns: pl.Series, mode: str = decimal.ROUND_HALF_UP
) -> pl.Series:
    """The decimals whose unscaled values are `ratio` of the columns' unscaled values.

    The ratio's two sides may add and multiply, so that the largest values bound them.
    """
    wholes = [unscaled(column) for column in columns]
    largest = [max(int(whole.abs().max() or 0), 1) for whole in wholes]  # type: ignore[arg-type]
    if max(ratio(*largest)) < _ROOM:
        numerator, denominator = ratio(*map(pl.lit, wholes))
        is_whole = isinstance(denominator, int) and denominator == 1
        result = numerator if is_whole else rounded(numerator, denominator, mode)
        return scaled(pl.select(result).to_series(), dtype)

    def exact(*values: int) -> int | None:
        numerator, denominator = ratio(*values)
        whole = rounded(numerator, denominator, mode) if denominator else None
        return whole if whole is not None and abs(whole) < 10**38 else None

    return scaled(each(exact, pl.Int128, *wholes), dtype)


def shifted(places: int, numerator: Any, denominator: Any = 1) -> tuple[Any, Any]:
    """A ratio times ten to the power of `places`."""
    if places > 0:
        return numerator * 10**places, denominator
    return numerator, denominator * 10**-places


def rescale(values: pl.Series, dtype: pl.Decimal, mode: str = decimal.ROUND_HALF_UP) -> pl.Series:
    """Decimals or whole numbers as another type of decimal."""
    places = dtype.scale - scale_of(values)
    return compute(lambda whole: shifted(places, whole), dtype, values, mode=mode)


def parse(text: pl.Series, dtype: pl.Decimal) -> pl.Series:
    def exact(one: str) -> int | None:
        one = one.strip(_SPACE)
        if not _NUMBER.fullmatch(one):
            return None
        value = decimal.Decimal(one)
        if value.adjusted() >= 38 and (value or value.adjusted() > 38):
            return None
        whole = int(value.scaleb(dtype.scale, EXACT).to_integral_value(decimal.ROUND_HALF_UP))
        return whole if abs(whole) < 10**38 else None

    is_plain = text.str.contains(r"^-?[0-9]{1,19}(\.[0-9]{1,18})?$")
    wide = where(is_plain, text).cast(pl.Decimal(37, 18))
    quick = unscaled(rescale(wide, dtype))
    return scaled(patched(quick, ~is_plain, exact, text), dtype)
