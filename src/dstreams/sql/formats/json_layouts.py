"""The quickest way from JSON text to a column, for objects that are laid out like a sample.

One producer mostly writes the same keys in the same order. A regular expression finds those
records, and since none has an escape, each value lies at a known place between the quotes.
"""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.formats.json_columns import Converter
from dstreams.sql.formats.json_syntax import Container, Malformed, Syntax, Value, parse
from dstreams.sql.formats.options import TimeType
from dstreams.sql.formats.parsed import Decoded, any_of, struct_of
from dstreams.sql.kernels.series import where
from dstreams.sql.values import polars_type

_STRING = r'"[^"\\\x00-\x1f]*"'
_INTEGER = "0|-?[1-9][0-9]{0,17}"
_NUMBER = rf"(?:{_INTEGER}|-?(?:0|[1-9][0-9]{{0,17}})\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_ANY_BARE = f"true|false|{_NUMBER}"
# Values that Spark writes out as they stand. The fractions have few enough digits to be kept.
KEPT = (
    rf"true|false|{_INTEGER}|-?[1-9][0-9]{{0,6}}\.(?:0|[0-9]{{0,7}}[1-9])"
    r"|-?0\.(?:0|0{0,2}[1-9](?:[0-9]{0,11}[1-9])?)"
)
_STRICT = Syntax(single_quotes=False, non_numeric_numbers=False)
_MOST_QUOTES = 1000

# It is given the pieces between the quotes.
_Read = Callable[[list[pl.Series]], Decoded]


class _Unfit(Exception): ...


class Layout(NamedTuple):
    pattern: str
    last_piece: int
    read: _Read

    def decode(self, texts: pl.Series) -> Decoded:
        """For texts that match the pattern."""
        return self.read(texts.str.split_exact('"', self.last_piece).struct.unnest().get_columns())


def layout_of(sample: str, kind: t.DataType, converter: Converter) -> Layout | None:
    if "\\" in sample or sample.count('"') > _MOST_QUOTES:
        return None
    builder = _Builder(converter)
    try:
        pattern, read = builder.value(parse(sample, _STRICT), kind)
    except (Malformed, _Unfit, RecursionError):
        return None
    return (
        Layout(rf"\A{pattern}[ \r\n]*\z", builder.last_piece, read)
        if pattern[:2] == r"\{"
        else None
    )


class _Builder:
    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self._quotes = 0
        self.last_piece = 0

    def value(self, value: Value, kind: t.DataType | None) -> tuple[str, _Read]:
        """The pattern for values like this one. With no type, it is never read."""
        if isinstance(value, Container):
            return self._object(value, t.StructType() if kind is None else kind)
        is_string = isinstance(value, str)
        place = self._quotes + is_string
        self._quotes += 2 * is_string
        if kind is None:
            return _STRING if is_string else f"(?:null|{_ANY_BARE})", _nulls(t.VOID)
        self.last_piece = place
        if is_string:
            if not isinstance(kind, t.StringType | t.BinaryType | t.DecimalType | TimeType):
                raise _Unfit
            return _STRING, lambda pieces: self._from_string(pieces[place], kind)
        if value is None and not isinstance(kind, t.NumericType | t.BooleanType):
            return "null", _nulls(kind)
        pattern = f"(?:null|{self._bare_pattern(kind)})"
        return pattern, lambda pieces: self._from_bare(pieces[place], kind)

    def _object(self, value: Container, kind: t.DataType) -> tuple[str, _Read]:
        keys = value.keys
        if keys is None or len(set(keys)) < len(keys) or not isinstance(kind, t.StructType):
            raise _Unfit
        kinds = {field.name: field.dataType for field in kind}
        reads = {name: _nulls(one) for name, one in kinds.items()}
        members = []
        for key, member in value.members():
            self._quotes += 2
            pattern, reads[key] = self.value(member, kinds.get(key))
            members.append(f'"{pl.escape_regex(key)}" ?: ?{pattern}')

        def read(pieces: list[pl.Series]) -> Decoded:
            columns, length = [reads[name](pieces) for name in kinds], len(pieces[0])
            values = struct_of([one.values for one in columns], kind, ~any_of([], length))
            return Decoded(values, any_of([one.is_doubtful for one in columns], length))

        return rf"\{{ ?{' ?, ?'.join(members)} ?\}}", read

    def _bare_pattern(self, kind: t.DataType) -> str:
        match kind:
            case t.StringType():
                return _ANY_BARE if self._converter.keeps_source else KEPT
            case t.BooleanType():
                return "true|false"
            case t.IntegralType():
                return _INTEGER
            case t.TimestampType():
                return "0|-?[1-9][0-9]{0,11}"
            case t.FractionalType():
                return _NUMBER
        raise _Unfit

    def _from_string(self, text: pl.Series, kind: t.DataType) -> Decoded:
        values = text if kind == t.STRING else self._converter.from_text(text, kind)
        return Decoded(values, values.is_null())

    def _from_bare(self, piece: pl.Series, kind: t.DataType) -> Decoded:
        text = piece.str.strip_chars(" :,}\r\n")
        is_there = text != "null"
        text = text if is_there.all() else where(is_there, text)
        match kind:
            case t.BooleanType():
                values = text == "true"
            case t.DecimalType():
                values = self._converter.from_text(text, kind)
            case t.TimestampType():
                values = (text.cast(pl.Int64) * 10**6).cast(polars_type(kind))
            case _:
                values = text.cast(polars_type(kind), strict=False)
        return Decoded(values, is_there & values.is_null())


def _nulls(kind: t.DataType) -> _Read:
    def read(pieces: list[pl.Series]) -> Decoded:
        nulls = pl.Series(dtype=polars_type(kind)).clear(len(pieces[0]))
        return Decoded(nulls, any_of([], len(nulls)))

    return read
