"""Writes structs as lines of CSV, as Spark does."""

from collections.abc import Mapping

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.formats.csv_reading import dialect_of
from dstreams.sql.formats.csv_syntax import BLANKS
from dstreams.sql.formats.options import TextOptions, TimeType
from dstreams.sql.kernels.float_text import floats_text
from dstreams.sql.kernels.series import patched, where
from dstreams.sql.values import polars_type


class CsvWriter:
    def __init__(self, kind: t.StructType, options: Mapping[str, str], zone: str) -> None:
        self._kind, self._options = kind, TextOptions(options, zone)
        self._dialect = dialect_of(self._options, trims=True)
        if not (self._dialect.quote and self._dialect.escape):
            raise not_in_dstreams("writing CSV with no quote or no escape")
        if not self._options.flag("escapeQuotes", True):
            raise not_in_dstreams("the option escapeQuotes=false")
        # What cannot be written is refused at once.
        self.write(pl.Series(dtype=polars_type(kind)))

    def write(self, rows: pl.Series) -> pl.Series:
        """A null gives a null."""
        columns = zip(rows.struct.unnest(), self._kind, strict=True)
        cells = [
            pl.lit(self._cells(self._text(column, field.dataType), is_first=place == 0))
            for place, (column, field) in enumerate(columns)
        ]
        lines = pl.concat_str(cells, separator=self._dialect.separator)
        return pl.select(pl.when(rows.is_not_null()).then(lines)).to_series()

    def _text(self, values: pl.Series, kind: t.DataType) -> pl.Series:
        match kind:
            case t.FloatType() | t.DoubleType():
                return floats_text(values)
            case t.DecimalType():
                return patched(
                    values.cast(pl.String), values.cast(pl.Float64).abs() < 2e-6, str, values
                )
            case t.StringType() | t.BooleanType() | t.IntegralType() | t.NullType():
                return values.cast(pl.String)
            case _ if isinstance(kind, TimeType):
                return self._options.write_times(values, kind)
        raise not_in_dstreams(f"{kind.simpleString()} in CSV")

    def _cells(self, text: pl.Series, is_first: bool) -> pl.Series:
        separator, quote, escape, trims_start, trims_end = self._dialect
        text = text.str.strip_chars_start(BLANKS) if trims_start else text
        text = text.str.strip_chars_end(BLANKS) if trims_end else text
        null, empty = self._options.text("nullValue", ""), self._options.text("emptyValue", '""')
        is_empty = text == ""
        text = where(is_empty, empty, text).fill_null(null)
        needs_quotes = text.str.contains_any([separator, quote, "\n", "\r"])
        needs_quotes |= self._options.flag("quoteAll", False)
        if is_first:
            # Or it would be read as a comment.
            needs_quotes |= text.str.starts_with("#")
        if empty == quote * 2:
            needs_quotes &= ~is_empty.fill_null(False)
        if not needs_quotes.any():
            return text
        escaped = text.str.replace_many({sign: escape + sign for sign in (quote, escape)})
        return where(needs_quotes, quote + escaped + quote, text)
