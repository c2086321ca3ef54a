"""Floats as Java 17 prints them, and text as Spark reads it into floats."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Any

import polars as pl

from dstreams.sql.kernels.series import patched, where

_SPACE = "".join(map(chr, range(33)))
_PLAIN = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)[dDfF]?", re.ASCII)
_HEX = re.compile(r"([+-]?0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)p[+-]?\d+)[df]?", re.ASCII | re.I)
_SPECIAL = re.compile(r"(?i:[+-]?inf(inity)?|nan)|[+-]NaN", re.ASCII)


def float_text(value: float, is_single: bool = False) -> str:
    """What `Double.toString` or `Float.toString` gives."""
    if math.isnan(value):
        return "NaN"
    sign, size = "-" if math.copysign(1, value) < 0 else "", abs(value)
    if math.isinf(size):
        return f"{sign}Infinity"
    if size == 0:
        return f"{sign}0.0"
    digits, exponent = _digits(size, *((24, -149) if is_single else (53, -1074)))
    if not -3 <= exponent < 7:
        return f"{sign}{digits[0]}.{digits[1:] or 0}E{exponent}"
    if exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{digits}"
    return f"{sign}{digits[: exponent + 1].ljust(exponent + 1, '0')}.{digits[exponent + 1 :] or 0}"


def _digits(size: float, bits: int, least_power: int) -> tuple[str, int]:
    """The digits that Java prints, which are not always the fewest, and the first one's power."""
    mantissa, power = math.frexp(size)
    if size.is_integer() and size < 2**63:
        # A whole number loses only the digits that lie below a quarter of its last bit.
        unit = 10 ** (len(str(2 ** max(power - bits - 2, 0))) - 1)
        text = str((int(size) + unit // 2) // unit * unit)
        return text.rstrip("0"), len(text) - 1
    exact = Fraction(size)
    margin = Fraction(2) ** max(power - bits, least_power) / (4 if mantissa == 0.5 else 2)
    exponent = math.floor(math.log10(size)) + 1
    while Fraction(10) ** exponent > exact + margin:
        exponent -= 1
    place = exponent if -3 <= exponent < 8 else exponent - 1
    while True:
        step = Fraction(10) ** place
        whole, rest = divmod(exact, step)
        is_low, is_high = rest < margin, rest + margin > step
        if is_low or is_high:
            is_nearer = 2 * rest > step or (2 * rest == step and whole % 2 == 1)
            text = str(whole + (is_high and (is_nearer or not is_low)))
            return text.rstrip("0"), place + len(text) - 1
        place -= 1


def floats_text(values: pl.Series) -> pl.Series:
    is_single = values.dtype == pl.Float32
    size, text = values.abs(), values.cast(pl.String)
    is_large = (size >= 1e7) & (size < (2**24 if is_single else 1e15))
    if is_large.any():
        plain = text.str.strip_prefix("-")
        digits = plain.str.replace(".", "", literal=True).str.strip_chars_end("0")
        power = (plain.str.find(".", literal=True) - 1).cast(pl.String)
        mantissa = digits.str.head(1) + "." + digits.str.slice(1).str.pad_end(1, "0")
        text = where(is_large, where(values < 0, "-", "") + mantissa + "E" + power, text)
    is_quick = is_large | (size == 0) | ((size >= 1e-3) & (size < 1e7))
    return patched(text, ~is_quick, lambda value: float_text(value, is_single), values)


def _parse(text: str) -> float | None:
    text = text.strip(_SPACE)
    if plain := _PLAIN.fullmatch(text):
        return float(plain[1])
    if hexadecimal := _HEX.fullmatch(text):
        try:
            return float.fromhex(hexadecimal[1])
        except OverflowError:
            return -math.inf if text[0] == "-" else math.inf
    return float(text) if _SPECIAL.fullmatch(text) else None


def parse_floats(text: pl.Series, dtype: Any) -> pl.Series:
    quick = text.cast(dtype, strict=False)
    return patched(quick, text.is_not_null() & quick.is_nan().fill_null(True), _parse, text)
