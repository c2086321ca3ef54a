"""Frames as files in Spark's layout: `name=value/part-*`. They are staged, and then renamed."""

import bz2
import gzip
import io
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any, BinaryIO

import polars as pl

from dstreams.sql import compiler
from dstreams.sql import types as t
from dstreams.sql.errors import AnalysisException
from dstreams.sql.formats.csv_writing import CsvWriter
from dstreams.sql.formats.json_writing import JsonWriter
from dstreams.sql.io.conversions import cast_series, stored_type
from dstreams.sql.io.formats import value_options
from dstreams.sql.io.options import Options
from dstreams.sql.values import field_keys, polars_type
from dstreams.storage.durable import make_folder, sync

# A staged file's path, and the path that it is to have.
Move = tuple[str, str]

_NOT_IN_PARQUET = ("void", "interval")
_HELD_BYTES = 128 << 20
_NULL_FOLDER_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ESCAPED = re.compile(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""")
_PARQUET_CODECS = {
    "snappy": ".snappy",
    "zstd": ".zstd",
    "gzip": ".gz",
    "none": "",
    "uncompressed": "",
}
_TEXT_CODECS = {"none": "", "uncompressed": "", "gzip": ".gz", "bzip2": ".bz2"}
_COMPRESSING: dict[str, Callable[[BinaryIO], Any]] = {
    "gzip": partial(gzip.open, mode="wb", compresslevel=6),
    "bzip2": partial(bz2.open, mode="wb"),
}
# Their text stays in the processor's cache.
_SLICE_ROWS = 1 << 13
# The bytes that never change how a cell of CSV is written.
_ORDINARY = bytes(range(33, 256)).translate(None, b',"#')


class FileWriter:
    """It takes frames whose columns are those of the schema, by place."""

    def __init__(
        self,
        folder: str,
        format: str,
        schema: t.StructType,
        partition_by: Sequence[str],
        options: Options,
        session: compiler.Options,
    ) -> None:
        self.folder = folder
        self._format, self._schema, self._options, self._session = format, schema, options, session
        names = list(map(session.fold, schema.names))
        if len(set(names)) < len(names):
            raise AnalysisException(f"[COLUMN_ALREADY_EXISTS] A name repeats in {schema.names}.")
        if absent := [name for name in partition_by if session.fold(name) not in names]:
            raise AnalysisException(f"Partition column {absent[0]} is not among {schema.names}.")
        self._keys = [names.index(session.fold(name)) for name in partition_by]
        self._places = [place for place in range(len(names)) if place not in self._keys]
        self._stored = t.StructType([schema[place] for place in self._places])
        self._most_rows = options.number("maxRecordsPerFile", 0)
        if format == "parquet":
            default = session.settings.get("spark.sql.parquet.compression.codec", "snappy")
            self._codec = options.choice("compression", _PARQUET_CODECS, default)
            self._extension = f"{_PARQUET_CODECS[self._codec]}.parquet"
        else:
            options.refuse("writing files", lineSep="\n", encoding="utf-8", charset="utf-8")
            self._codec = options.choice("compression", _TEXT_CODECS, "none")
            self._extension = f".{format.replace('text', 'txt')}{_TEXT_CODECS[self._codec]}"
        self._check_types()

    def stage(
        self, staging: str, tag: str, run: str, index: int, frames: Iterable[pl.DataFrame]
    ) -> list[Move]:
        """Write a partition's rows to files in `staging`, whose names begin with `tag`.

        Their final names show the `run`.
        """
        moves: list[Move] = []
        name = f"part-{index:05}-{run[:8]}{str(uuid.uuid4())[8:]}"
        for folder, rows in self._files(frames):
            make_folder(staging)
            final = f"{name}.c{len(moves):03}{self._extension}"
            with open(path := os.path.join(staging, f"{tag}-{final}"), "xb") as file:
                self._write(file, rows)
                file.flush()
                os.fsync(file.fileno())
            moves.append((path, os.path.join(self.folder, folder, final)))
        if moves:
            sync(staging)
        return moves

    def stage_empty(self, staging: str) -> list[Move]:
        """A file that keeps the columns of a table with no rows."""
        if self._keys:
            return []
        empty = pl.Series(dtype=polars_type(self._stored)).struct.unnest()
        make_folder(staging)
        with open(path := os.path.join(staging, "empty"), "xb") as file:
            self._write(file, empty)
        name = f"part-00000-{uuid.uuid4()}.c000{self._extension}"
        return [(path, os.path.join(self.folder, name))]

    def _check_types(self) -> None:
        nested = t.StructType | t.ArrayType | t.MapType
        kinds = [field.dataType for field in self._stored]
        if not kinds:
            raise AnalysisException(
                "[ALL_PARTITION_COLUMNS_NOT_ALLOWED] No column is left to store."
            )
        if self._format == "text" and kinds != [t.STRING]:
            raise AnalysisException("The text format takes a single column, of strings.")
        unfit = [
            self._schema[p] for p in self._keys if isinstance(self._schema[p].dataType, nested)
        ]
        if self._format == "csv":
            unfit += [f for f in self._stored if isinstance(f.dataType, nested | t.BinaryType)]
        if self._format == "parquet":
            unfit += [
                f for f in self._stored if f.dataType.simpleString().startswith(_NOT_IN_PARQUET)
            ]
        if unfit:
            raise AnalysisException(
                f"[UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE] {unfit[0].simpleString()} cannot be "
                f"written to {self._format} in this way. Cast it, or use to_json."
            )
        if self._format in ("json", "csv"):
            self._line_writer(self._stored)

    def _files(self, frames: Iterable[pl.DataFrame]) -> Iterator[tuple[str, pl.DataFrame]]:
        held: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        size = 0.0

        def release() -> Iterator[tuple[str, pl.DataFrame]]:
            while held:
                folder, parts = held.popitem()
                rows = pl.concat(parts)
                yield from ((folder, one) for one in rows.iter_slices(self._most_rows or len(rows)))

        for frame in frames:
            for folder, rows in self._by_folder(frame) if frame.height else ():
                held[folder].append(rows)
            if (size := size + frame.estimated_size()) >= _HELD_BYTES:
                yield from release()
                size = 0
        yield from release()

    def _by_folder(self, frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
        columns = frame.get_columns()
        keys = field_keys(self._stored)
        rows = pl.DataFrame({key: columns[p] for key, p in zip(keys, self._places, strict=True)})
        if not self._keys:
            yield "", rows
            return
        values = pl.DataFrame({str(place): columns[place] for place in self._keys})
        groups = values.with_row_index("rows").group_by(values.columns).agg("rows")
        texts = [
            cast_series(groups[str(place)], self._schema[place].dataType, t.STRING, self._session)
            for place in self._keys
        ]
        names = [_escaped(self._schema[place].name) for place in self._keys]
        for numbers, *row in zip(groups["rows"], *texts, strict=True):
            parts = zip(names, row, strict=True)
            folders = (f"{name}={_escaped(text or _NULL_FOLDER_VALUE)}" for name, text in parts)
            yield os.path.join(*folders), rows[numbers]

    def _write(self, file: BinaryIO, rows: pl.DataFrame) -> None:
        if self._format == "parquet":
            kinds = zip(rows, self._stored, strict=True)
            stored = pl.DataFrame([column.cast(stored_type(f.dataType)) for column, f in kinds])
            codec: Any = "uncompressed" if self._codec == "none" else self._codec
            # Through a buffer, so that a full disk is an OSError.
            stored.write_parquet(buffer := io.BytesIO(), compression=codec)
            file.write(buffer.getbuffer())
            return
        with _COMPRESSING.get(self._codec, nullcontext)(file) as output:
            if self._format == "csv" and self._options.flag("header"):
                names = t.StructType([t.StructField(name, t.STRING) for name in self._stored.names])
                header = pl.DataFrame([self._stored.names], rows.columns, orient="row").to_struct()
                output.write(_joined(self._line_writer(names).write(header)))
            for part in rows.iter_slices(_SLICE_ROWS):
                output.write(self._plain_lines(part) or self._lines(part))

    def _lines(self, rows: pl.DataFrame) -> bytes:
        if self._format == "text":
            return _joined(rows.to_series().fill_null(""))
        return _joined(self._row_writer.write(rows.to_struct()))

    def _plain_lines(self, rows: pl.DataFrame) -> bytes | None:
        """Polars' own writers are quicker, and agree with Spark where nothing needs marking."""
        if not self._is_plain:
            return None
        buffer = io.BytesIO()
        if self._format == "json":
            if any(column.has_nulls() for column in rows):
                return None
            rows.write_ndjson(buffer)
            return None if b"\\" in (data := buffer.getvalue()) else data
        rows.write_csv(buffer, include_header=False, quote_style="never")
        data, row = buffer.getvalue(), b"," * (rows.width - 1) + b"\n"
        has_empty = any((column == "").any() for column in rows if column.dtype == pl.String)
        return None if has_empty or data.translate(None, _ORDINARY) != row * len(rows) else data

    @property
    def _is_plain(self) -> bool:
        kinds = t.StringType | t.IntegralType | t.BooleanType
        return (
            self._format != "text"
            and not value_options(self._options)
            and field_keys(self._stored) == self._stored.names
            and all(isinstance(field.dataType, kinds) for field in self._stored)
        )

    @cached_property
    def _row_writer(self) -> JsonWriter | CsvWriter:
        return self._line_writer(self._stored)

    def _line_writer(self, schema: t.StructType) -> JsonWriter | CsvWriter:
        kind = JsonWriter if self._format == "json" else CsvWriter
        return kind(schema, value_options(self._options), self._session.zone)


def _joined(lines: pl.Series) -> bytes:
    lines.to_frame().write_csv(buffer := io.BytesIO(), include_header=False, quote_style="never")
    return buffer.getvalue()


def reveal(moves: Sequence[Move]) -> None:
    """Give staged files their places, durably."""
    folders = {os.path.dirname(final) for _, final in moves}
    for folder in folders:
        make_folder(folder)
    for staged, final in moves:
        os.rename(staged, final)
    for folder in folders:
        sync(folder)


def _escaped(text: str) -> str:
    return _ESCAPED.sub(lambda match: f"%{ord(match[0]):02X}", text)
