"""Functions that format numbers as text, and that compare or disguise words."""

import decimal
import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import IllegalArgumentException, not_in_dstreams
from dstreams.sql.formats.code_points import mended
from dstreams.sql.functions.strings import label, or_default, slowly, text_only
from dstreams.sql.kernels.float_text import float_text
from dstreams.sql.nested import mismatch
from dstreams.sql.table import scalar

_WIDE = decimal.Context(prec=1000)
_SPECIFIER = re.compile(r"%(?:([1-9][0-9]*)\$)?([-#+ 0,(<]*)([0-9]*)(?:\.([0-9]+))?([a-zA-Z%]?)")
# The flags that each conversion takes.
_FLAGS = {"s": "-", "b": "-", "d": "-+ 0,(", "x": "-0", "o": "-0", "f": "-+ 0,(", "e": "-+ 0("}
_BITS: dict[t.DataType, int] = {t.BYTE: 8, t.SHORT: 16, t.INT: 32, t.LONG: 64}
_HELD_AS: dict[t.DataType, t.DataType] = {
    t.DATE: t.INT,
    t.TIMESTAMP: t.LONG,
    t.TIMESTAMP_NTZ: t.LONG,
}
_SOUNDS = dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123012-02245501262301-202", strict=True))


def _rounded(number: Decimal, places: int, rounding: str) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), rounding, _WIDE)


def _grouped(number: Any, places: int) -> str | None:
    if places < 0:
        return None
    if not math.isfinite(number):
        return {math.inf: "∞", -math.inf: "-∞"}.get(number, "NaN")
    exact = Decimal(number)
    if isinstance(number, float):
        # Java shows no more digits than it prints a double with.
        printed = Decimal(float_text(number))
        exact = printed if -int(printed.normalize().as_tuple().exponent) <= places else exact
    return f"{_rounded(exact, min(places, 340), decimal.ROUND_HALF_EVEN):,f}"


@scalar("format_number", py="col, d:lit")
def format_number(context: Context, number: Typed, places: Typed) -> Typed:
    if places.type == t.STRING:
        raise not_in_dstreams("format_number with a pattern")
    if not isinstance(number.type, t.NumericType):
        number = context.coerce(number, t.DOUBLE)
    text = slowly(context, _grouped, t.STRING, number, context.coerce(places, t.INT))
    return Typed(text, t.STRING, nullable=True)


def _plain(value: Any, kind: t.DataType) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return float_text(value, kind == t.FLOAT) if isinstance(value, float) else str(value)


def _digits(value: Any, conversion: str, precision: str, grouping: str) -> str:
    if conversion == "d":
        return f"{abs(value):{grouping}}"
    size, places = Decimal(float_text(abs(value))), int(precision or 6)
    if conversion == "f":
        return f"{_rounded(size, places, decimal.ROUND_HALF_UP):{grouping}f}"
    size = decimal.Context(places + 1, decimal.ROUND_HALF_UP).plus(size)
    power = size.adjusted() if size else 0
    return f"{size.scaleb(-power):.{places}f}e{power:+03}"


def _number(value: Any, conversion: str, flags: str, width: int, precision: str) -> str:
    if math.isnan(value):
        return "NaN"
    before, after = "+" if "+" in flags else " " if " " in flags else "", ""
    if math.copysign(1, value) < 0:
        before, after = ("(", ")") if "(" in flags else ("-", "")
    if math.isinf(value):
        return f"{before.strip()}Infinity{after}"
    digits = _digits(value, conversion, precision, "," if "," in flags else "")
    return before + digits.rjust(width - len(before + after) if "0" in flags else 0, "0") + after


def _converted(match: re.Match[str], value: Any, kind: t.DataType) -> str:
    _, flags, width, precision, letter = match.groups("")
    conversion, size = letter.lower(), int(width or 0)
    fits = kind in _BITS if conversion in "dxo" else kind in (t.FLOAT, t.DOUBLE)
    if conversion == "b":
        text = _plain(value if isinstance(value, bool) else value is not None, t.BOOLEAN)
    elif conversion == "s" or value is None:
        text = _plain(value, kind)
    elif not fits:
        raise IllegalArgumentException(f"{match[0]} cannot format a {kind.simpleString()}.")
    elif conversion in "xo":
        text = f"{value % 2 ** _BITS[kind]:{conversion}}".zfill(size if "0" in flags else 0)
    else:
        text = _number(value, conversion, flags, size, precision)
    if precision and (conversion in "sb" or value is None):
        text = text.encode("utf-16-le")[: 2 * int(precision)].decode("utf-16-le", "surrogatepass")
    text = text.upper() if letter.isupper() else text
    gap = " " * (size - len(text.encode("utf-16-le", "surrogatepass")) // 2)
    return mended(text + gap if "-" in flags else gap + text)


def _check(match: re.Match[str]) -> None:
    _, flags, width, precision, letter = match.groups("")
    if match[0] in ("%%", "%n"):
        return
    is_known = letter in _FLAGS or letter in ("S", "B", "X", "E")
    signs = set(flags)
    if (
        not is_known
        or len(signs) < len(flags)
        or not signs <= {"<", *_FLAGS[letter.lower()]}
        or (signs & {"-", "0"} and not width)
        or signs >= {"-", "0"}
        or signs >= {"+", " "}
        or (precision and letter in "dxXo")
    ):
        raise not_in_dstreams(f"the format {match[0]!r}")


def _formatted(kinds: list[t.DataType], template: str, *values: Any) -> str:
    following, place = 0, -1

    def filled(match: re.Match[str]) -> str:
        nonlocal following, place
        _check(match)
        if match[5] in "%n":
            return "%" if match[5] == "%" else "\n"
        if "<" not in match[2]:
            place = int(match[1]) - 1 if match[1] else following
            following += not match[1]
        if not 0 <= place < len(values):
            raise IllegalArgumentException(f"There is no value for {match[0]} in {template!r}.")
        return _converted(match, values[place], kinds[place])

    return _SPECIFIER.sub(filled, template)


def _joined(template: str, values: Sequence[Typed]) -> pl.Expr | None:
    """The quick way, for a template that only puts text and whole numbers in turn."""
    first, *rest = template.split("%")
    parts = [pl.lit(first)]
    for piece, value in zip(rest, values, strict=False):
        letters = ("s", "d") if value.type in _BITS else ("s",) if value.type == t.STRING else ()
        if not piece.startswith(letters):
            return None
        parts += [value.expr.cast(pl.String).fill_null("null"), pl.lit(piece[1:])]
    return pl.concat_str(parts) if len(rest) <= len(values) else None


@scalar("format_string", py="format:lit, *cols", takes=[t.STRING, None], own_nulls=True)
@scalar("printf", py="format, *cols", takes=[t.STRING, None], own_nulls=True)
def format_string(context: Context, template: Typed, *values: Typed) -> Typed:
    for match in _SPECIFIER.finditer((template.is_constant and template.value) or ""):
        _check(match)
    if template.is_constant and (joined := _joined(template.value or "%", values)) is not None:
        return Typed(joined, t.STRING)
    kinds, inputs = [], [template.expr]
    for value in values:
        # Spark formats the number that it holds a date or a time as.
        kind = _HELD_AS.get(value.type)
        if not (
            kind
            or isinstance(value.type, t.NumericType | t.StringType | t.BooleanType | t.NullType)
        ):
            raise not_in_dstreams(f"{context.function} of a {value.type.simpleString()}")
        kinds.append(kind or value.type)
        inputs.append(value.expr.to_physical() if kind else value.expr)
    is_there = template.expr.is_not_null()
    text = context.exactly(partial(_formatted, kinds), inputs, t.STRING, is_there, takes_nulls=True)
    return Typed(text, t.STRING, template.nullable)


def _edits(first: str, second: str, most: int | None = None) -> int:
    row = list(range(len(second) + 1))
    for count, sign in enumerate(first, 1):
        above, row = row, [count]
        for place, other in enumerate(second):
            row.append(min(above[place] + (sign != other), above[place + 1] + 1, row[-1] + 1))
    return row[-1] if most is None or row[-1] <= most else -1


@scalar("levenshtein", py="left, right, threshold:lit=None", takes=[t.STRING, t.STRING, t.INT])
def levenshtein(context: Context, first: Typed, second: Typed, most: Typed | None = None) -> Typed:
    given = [first, second] if most is None else [first, second, most]
    return Typed(slowly(context, _edits, t.INT, *given), t.INT)


def _sound(word: str) -> str:
    letters = [sign.upper() if sign.isascii() else "" for sign in word]
    if not word or letters[0] not in _SOUNDS:
        return word
    code, last = letters[0], _SOUNDS[letters[0]]
    for sound in (_SOUNDS.get(letter, "0") for letter in letters[1:]):
        if sound != "-":
            code, last = code if sound in ("0", last) else code + sound, sound
    return code.ljust(4, "0")[:4]


@scalar("soundex", py="col")
def soundex(context: Context, word: Typed) -> Typed:
    return Typed(slowly(context, _sound, t.STRING, text_only(context, word)), t.STRING)


def _masked(masks: list[str | None], text: str) -> str:
    def masked(sign: str) -> str:
        is_digit = unicodedata.category(sign) == "Nd"
        return masks[0 if sign.isupper() else 1 if sign.islower() else 2 if is_digit else 3] or sign

    return "".join(map(masked, text))


@scalar(
    "mask",
    py="col, upperChar=None, lowerChar=None, digitChar=None, otherChar=None",
)
def mask(context: Context, text: Typed, *given: Typed) -> Typed:
    text, *masks = (text_only(context, one) for one in (text, *given))
    defaults = ["X", "x", "n", None][len(given) :]
    masks += (or_default(context, None, sign) for sign in defaults)
    for one in masks:
        if len(masks) > 4 or (context.value_of(one) is not None and len(one.value) != 1):
            raise mismatch(context, "up to four masks of one character", one)
    masked = slowly(context, partial(_masked, [one.value for one in masks]), t.STRING, text)
    return Typed(masked, t.STRING, True, label(context, text, *masks))


def _has_check_digit(text: str) -> bool:
    if not text.isdecimal():
        return False
    digits = list(map(int, reversed(text)))
    return (sum(digits[::2]) + sum(sum(divmod(2 * n, 10)) for n in digits[1::2])) % 10 == 0


@scalar("luhn_check", takes=[t.STRING])
def luhn_check(context: Context, text: Typed) -> Typed:
    return Typed(slowly(context, _has_check_digit, t.BOOLEAN, text), t.BOOLEAN, nullable=True)


@scalar("quote", py="col", takes=[t.STRING])
def quote(context: Context, text: Typed) -> Typed:
    escaped = text.expr.str.replace_all("'", "\\'", literal=True)
    return Typed(pl.concat_str(pl.lit("'"), escaped, pl.lit("'")), t.STRING, nullable=True)
