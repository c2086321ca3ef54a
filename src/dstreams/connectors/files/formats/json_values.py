"""Columns from JSON values, as `json.dumps` and others spell them."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from dstreams.connectors.files.encoders import without_surrogates
from dstreams.connectors.files.formats.columns import loose_name
from dstreams.connectors.files.formats.spellings import Spellings
from dstreams.errors import SchemaError
from dstreams.frames.schema import (
    OnMisfit,
    build_column,
    build_scalars,
    item_type,
    misfit,
    shorten,
)

# What the decoders raise for text that is not JSON, is nested too deep, or has an absurd number.
UNREADABLE = (ValueError, msgspec.DecodeError, ArithmeticError, RecursionError)

_EXACT = msgspec.json.Decoder(float_hook=Decimal)
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_JOINERS = r"[\s_-]"
_loose_key = lru_cache(maxsize=4096)(loose_name)


def decode(text: str | bytes) -> Any:
    """A value whose fractions are decimals, so that none has been rounded."""
    try:
        return _EXACT.decode(text)
    except (msgspec.DecodeError, UnicodeEncodeError):  # It refuses NaN and half an emoji.
        return json.loads(text if isinstance(text, str) else text.decode(), parse_float=Decimal)


@dataclass(frozen=True)
class JsonValues:
    spellings: Spellings

    def parse(self, text: pl.Series, dtype: pl.DataType, on_misfit: OnMisfit) -> pl.Series:
        """Convert a String column that holds JSON."""
        values: list[Any] = []
        for index, cell in enumerate(text):
            try:
                values.append(None if cell is None else decode(cell))
            except UNREADABLE:
                values.append(None)
                on_misfit(index, misfit(text.name, dtype, cell, "Write it as JSON."))
        report_misspellings(text.name, values, dtype, on_misfit)
        return self.column(text.name, values, dtype, on_misfit)

    def column(
        self, name: str, values: Sequence[Any], dtype: pl.DataType, on_misfit: OnMisfit
    ) -> pl.Series:
        return build_column(name, values, dtype, self._scalars, on_misfit)

    def _scalars(
        self, name: str, values: Sequence[Any], dtype: pl.DataType, on_misfit: OnMisfit
    ) -> pl.Series:
        kinds = set(map(type, values)) - {NoneType}
        # The keys of a map are always quoted, and amounts often are, to keep them from floats.
        is_quoted = str in kinds and (dtype.is_decimal() or name.endswith("[].key"))
        if str in kinds and not "".join([v for v in values if type(v) is str]).isascii():
            values = list(map(without_surrogates, values))
        if is_quoted or dtype.is_temporal() or dtype == pl.Binary:
            return self._spelled(name, values, dtype, on_misfit)
        if dtype.is_float() and not kinds <= {float, int}:
            values = list(map(_as_float, values))
        elif dtype.is_integer() and Decimal in kinds:
            values = list(map(_as_integer, values))
        elif dtype.is_decimal() and Decimal in kinds:
            return self._spelled(name, values, dtype, on_misfit)
        return build_scalars(name, values, dtype, on_misfit)

    def _spelled(
        self, name: str, values: Sequence[Any], dtype: pl.DataType, on_misfit: OnMisfit
    ) -> pl.Series:
        texts = list(values)
        for index, value in enumerate(values):
            if value is None or type(value) is str:
                continue
            if dtype.is_decimal() and type(value) in (int, Decimal):
                texts[index] = str(value)
            else:
                texts[index] = None
                fix = "Read a number as Int64, and convert it with pl.from_epoch in mapFrames."
                on_misfit(index, misfit(name, dtype, value, fix if dtype.is_temporal() else ""))
        return self.spellings.parse(pl.Series(name, texts, pl.String), dtype, on_misfit)


def _as_float(value: Any) -> Any:
    if type(value) is Decimal and math.isfinite(value):
        return float(value)
    return _NOT_FINITE.get(value, value) if type(value) is str else value


def _as_integer(value: Any) -> Any:
    # No integer type has 40 digits, and 1e999999999 would take long to write out.
    is_whole = type(value) is Decimal and value.adjusted() < 40 and value == value.to_integral()
    return int(value) if is_whole else value


def report_misspellings(
    name: str, values: Sequence[Any], dtype: pl.DataType, on_misfit: OnMisfit
) -> None:
    """A key that nearly matches a field would otherwise leave that field null."""
    if not any(field_names(dtype)):
        return
    shape = _shape(dtype)
    for index, value in enumerate(values):
        if found := _misspelling(value, shape):
            field, key = found
            column = f"{name}.{field}" if name else field
            error = SchemaError(
                f"column {column!r} is spelt {shorten(key)} here, and JSON keys must match "
                "exactly. Use that spelling in the schema."
            )
            on_misfit(index, error)


def _shape(dtype: pl.DataType) -> Any:
    """A dict of shapes for a struct, a list of one for a list or a map, and else None."""
    if isinstance(dtype, pl.Struct):
        return {name: _shape(inner) for name, inner in pl.Schema(dtype.to_schema()).items()}
    if isinstance(dtype, pl.Map):
        return [_shape(item_type(dtype))["value"]]
    return [_shape(item_type(dtype))] if dtype.is_nested() else None


def _misspelling(value: Any, shape: Any) -> tuple[str, str] | None:
    """A field that the value lacks, and the key that it has instead."""
    parts: Any = ()
    if type(value) is dict and type(shape) is dict:
        if lacking := {_loose_key(field): field for field in shape if field not in value}:
            for key in value:
                if key not in shape and _loose_key(key) in lacking:
                    return lacking[_loose_key(key)], key
        parts = ((value.get(field), inner) for field, inner in shape.items() if inner)
    elif type(value) in (dict, list) and type(shape) is list and shape[0]:
        parts = ((item, shape[0]) for item in (value.values() if type(value) is dict else value))
    return next(filter(None, (_misspelling(*part) for part in parts)), None)


def field_names(dtype: pl.DataType) -> Iterator[str]:
    """The keys that a value of the type has, at any depth."""
    if isinstance(dtype, pl.Struct):
        for name, inner in pl.Schema(dtype.to_schema()).items():
            yield name
            yield from field_names(inner)
    elif isinstance(dtype, pl.Map):
        yield from field_names(pl.Schema({"value": dtype.value})["value"])
    elif dtype.is_nested():
        yield from field_names(item_type(dtype))


@lru_cache(maxsize=1024)
def near_miss_pattern(key: str) -> str:
    """For Polars, a pattern that finds the key in JSON in every loose spelling but its own."""
    if not key.isascii():
        return r"[^\x00-\x7f]|\\u"

    def loosely(rest: str) -> str:
        letters = (f"(?i:{pl.escape_regex(letter)})" for letter in loose_name(rest))
        return f"{_JOINERS}*" + "".join(f"{letter}{_JOINERS}*" for letter in letters)

    # Each alternative is exact up to some character, and differs there.
    alternatives = [f"{pl.escape_regex(key)}{_JOINERS}+"]
    for at, character in enumerate(key):
        rest = key[at + 1 :]
        if re.fullmatch(_JOINERS, character):
            differs = f"[{_JOINERS}--[{pl.escape_regex(character)}]]{loosely(rest)}"
            differs += f"|{loosely(rest).removeprefix(_JOINERS + '*')}"
        else:
            differs = f"{_JOINERS}{loosely(key[at:])}"
            if character.isalpha():
                differs += f"|{character.swapcase()}{loosely(rest)}"
        alternatives.append(f"{pl.escape_regex(key[:at])}(?:{differs})")
    return rf'(?-u:"(?:{"|".join(alternatives)})"\s*:)'
