"""Turns JSON values of any shape into a column of a given type, by Spark's rules."""

import base64
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.formats.code_points import mended
from dstreams.sql.formats.json_syntax import Container, Number, Value, compact, is_array, is_object
from dstreams.sql.formats.options import TextOptions, TimeType
from dstreams.sql.formats.parsed import any_of, read_decimals, struct_of
from dstreams.sql.kernels.series import each, where
from dstreams.sql.values import as_lists, entry_type, polars_type

# Spark takes a byte with or without a sign.
INTEGER_RANGES: dict[t.DataType, range] = {
    t.BYTE: range(-(2**7), 2**8),
    t.SHORT: range(-(2**15), 2**15),
    t.INT: range(-(2**31), 2**31),
    t.LONG: range(-(2**63), 2**63),
}
_NOT_FINITE = {"NaN": math.nan, "-INF": -math.inf, "-Infinity": -math.inf}
_NOT_FINITE |= dict.fromkeys(("+INF", "+Infinity", "Infinity"), math.inf)
_BASE64 = re.compile(r"(?:[\0- ]*[\w+/]{2}(?:[\w+/]{2}|[\w+/]=|==))*[\0- ]*", re.ASCII)


class Converted(NamedTuple):
    values: pl.Series
    # A value that failed is null, and so is an array or map that holds it. A struct lives on.
    has_failed: pl.Series
    # Whether it failed, or anything in it did.
    is_flawed: pl.Series


@dataclass(frozen=True)
class Converter:
    options: TextOptions
    # From a file, a string field takes any other value as it stands, and not as Spark writes it.
    keeps_source: bool

    def column(self, values: Sequence[Value], kind: t.DataType) -> Converted:
        match kind:
            case t.StructType():
                return self._structs(values, kind)
            case t.ArrayType() | t.MapType():
                return self._lists(values, kind)
        scalars = self._scalars(values, kind)
        has_failed = _mask([value is not None for value in values]) & scalars.is_null()
        return Converted(scalars, has_failed, has_failed)

    def from_text(self, text: pl.Series, kind: t.DataType) -> pl.Series:
        """A type that JSON holds in a string. Null for text that is not of the type."""
        if isinstance(kind, t.DecimalType):
            return read_decimals(text, kind)
        if not isinstance(kind, TimeType):
            return each(_bytes, pl.Binary, text)
        read = self.options.read_times(text, kind)
        if kind == t.DATE and not self.options.pattern(kind):
            # Spark once wrote a date as its count of days.
            return read.fill_null(text.cast(pl.Int32, strict=False).cast(pl.Date))
        return read

    def as_text(self, value: Value) -> str | None:
        if value is None or isinstance(value, str):
            return value and mended(value)
        return value.source if self.keeps_source and not isinstance(value, bool) else compact(value)

    def _scalars(self, values: Sequence[Value], kind: t.DataType) -> pl.Series:
        dtype = polars_type(kind)
        match kind:
            case t.NullType():
                return pl.Series([None] * len(values), dtype=dtype)
            case t.StringType():
                return pl.Series(list(map(self.as_text, values)), dtype=dtype)
            case t.BooleanType():
                return pl.Series([v if isinstance(v, bool) else None for v in values], dtype=dtype)
            case t.IntegralType():
                return _integers(values, INTEGER_RANGES[kind]).cast(dtype, wrap_numerical=True)
            case t.FloatType() | t.DoubleType():
                return pl.Series(list(map(self._float, values)), dtype=pl.Float64).cast(dtype)
            case t.DecimalType():
                values = [v.source if isinstance(v, Number) else v for v in values]
        text = pl.Series(
            [mended(v) if isinstance(v, str) else None for v in values], dtype=pl.String
        )
        read = self.from_text(text, kind)
        if kind == t.TIMESTAMP:
            return read.fill_null((_integers(values, INTEGER_RANGES[t.LONG]) * 10**6).cast(dtype))
        return read

    def _float(self, value: Value) -> float | None:
        if isinstance(value, Number):
            return float(value)
        if isinstance(value, str) and self.options.flag("allowNonNumericNumbers", True):
            return _NOT_FINITE.get(value)
        return None

    def _structs(self, values: Sequence[Value], kind: t.StructType) -> Converted:
        found: dict[str, list[tuple[int, Value]]] = {name: [] for name in kind.names}
        for row, value in enumerate(values):
            for key, member in value.members() if isinstance(value, Container) else ():
                if key in found:
                    found[key].append((row, member))
        fields, flaws = [], []
        for field in kind:
            # Of the fields that share a name, only the last is filled.
            members = found[field.name] if kind[field.name] is field else []
            column = self.column([member for _, member in members], field.dataType)
            places: list[int | None] = [None] * len(values)
            is_flawed = [False] * len(values)
            outcomes = zip(members, column.has_failed, column.is_flawed, strict=True)
            for place, ((row, _), has_failed, has_flaw) in enumerate(outcomes):
                is_flawed[row] |= has_flaw
                if not has_failed:
                    places[row] = place
            fields.append(column.values.gather(pl.Series(places, dtype=pl.Int64)))
            flaws.append(_mask(is_flawed))
        is_there = _mask(list(map(is_object, values)))
        has_failed = _mask([value is not None for value in values]) & ~is_there
        is_flawed_row = any_of([has_failed, *flaws], len(values))
        return Converted(struct_of(fields, kind, is_there), has_failed, is_flawed_row)

    def _lists(self, values: Sequence[Value], kind: t.ArrayType | t.MapType) -> Converted:
        fits = is_array if isinstance(kind, t.ArrayType) else is_object
        held = [v if isinstance(v, Container) and fits(v) else None for v in values]
        lengths = pl.Series([v and len(v.values) for v in held], dtype=pl.Int64)
        members = [member for v in held if v for member in v.values]
        if isinstance(kind, t.ArrayType):
            items = self.column(members, kind.elementType)
        else:
            keys = pl.Series([mended(k) for v in held if v for k in v.keys or ()], dtype=pl.String)
            items = self.column(members, kind.valueType)
            entries = struct_of([keys, items.values], entry_type(kind), keys.is_not_null())
            items = items._replace(values=entries)
        is_misfit = _mask([value is not None for value in values]) & lengths.is_null()
        has_failed = is_misfit | in_any(items.has_failed, lengths)
        lists = where(~has_failed, as_lists(items.values, lengths))
        return Converted(lists, has_failed, has_failed | in_any(items.is_flawed, lengths))


def in_any(mask: pl.Series, lengths: pl.Series) -> pl.Series:
    """For lists of these lengths, whether the mask holds for any of their items."""
    if not mask.any():
        return any_of([], len(lengths))
    return as_lists(mask, lengths).list.any().fill_null(False)


def _mask(truths: list[bool]) -> pl.Series:
    return pl.Series(truths, dtype=pl.Boolean)


def _integers(values: Sequence[Any], within: range) -> pl.Series:
    whole = (int(v.source) if isinstance(v, Number) and v.is_integer else None for v in values)
    return pl.Series([n if n is not None and n in within else None for n in whole], dtype=pl.Int64)


def _bytes(text: str) -> bytes | None:
    return base64.b64decode(text) if "_" not in text and _BASE64.fullmatch(text) else None
