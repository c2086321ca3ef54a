"""Writes records or frames in a file format. With no records, nothing is written."""

import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec

from dstreams.errors import SchemaError
from dstreams.pipeline.flow import Flow
from dstreams.rdd.saving import text_blocks
from dstreams.sinks.cells import plain

if TYPE_CHECKING:
    import polars as pl

_CHUNK_ROWS = 4096
_SLICE_ROWS = 16384
_BARE_LINES = {"include_header": False, "quote_style": "never"}
# What a spreadsheet would run as a formula. A number with a sign is only a number.
_FORMULA_STARTS = b"=+-@\t\r"
_SIGNED_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def in_lists(records: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(records, _CHUNK_ROWS)), [])


def write_text(file: BinaryIO, records: Iterator[Any]) -> None:
    file.writelines(text_blocks(Flow([records])))


def write_json(file: BinaryIO, records: Iterator[Any]) -> None:
    encoder = msgspec.json.Encoder(enc_hook=_as_json)

    def encode_alone(row: Any) -> bytes:
        try:
            return encoder.encode(row)
        except UnicodeEncodeError:  # A lone surrogate, which JSON can hold only as an escape.
            return json.dumps(msgspec.to_builtins(row, enc_hook=_as_json, str_keys=True)).encode()

    for rows in in_lists(records):
        are_plain = set(map(type, rows)) <= {dict, tuple, list}
        named = rows if are_plain else list(map(_as_dict_if_named, rows))
        try:
            file.write(encoder.encode_lines(named))
        except UnicodeEncodeError:
            file.writelines(encode_alone(row) + b"\n" for row in named)


def write_json_frame(file: BinaryIO, frame: "pl.DataFrame") -> None:
    import polars as pl

    from dstreams.pipeline.frame_schema import scalar_types

    if any(scalar == pl.Binary for dtype in frame.dtypes for scalar in scalar_types(dtype)):
        write_json(file, frame.iter_rows(named=True))  # Polars cannot write bytes as JSON.
    else:
        _write_slices(file, frame, pl.DataFrame.write_ndjson)


def write_text_frame(file: BinaryIO, frame: "pl.DataFrame") -> None:
    import polars as pl

    if frame.dtypes == [pl.String] and not frame.to_series().has_nulls():
        _write_slices(file, frame, pl.DataFrame.write_csv, **_BARE_LINES)
    else:
        write_text(file, iter(frame.to_series().to_list() if frame.width == 1 else frame.rows()))


def _write_slices(
    file: BinaryIO, frame: "pl.DataFrame", write: Callable[..., object], **options: Any
) -> None:
    """Through a buffer that stays in the CPU's cache, and so that a full disk is an OSError."""
    for rows in frame.iter_slices(_SLICE_ROWS):
        write(rows, buffer := io.BytesIO(), **options)
        file.write(buffer.getbuffer())


def _as_dict_if_named(row: Any) -> Any:
    is_named = hasattr(row, "_asdict") or (hasattr(row, "asDict") and hasattr(row, "__fields__"))
    return with_names(row, None) if is_named else row


def _as_json(value: Any) -> Any:
    if type(simple := plain(value)) is not type(value):
        return simple
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__iter__"):
        return list(value)
    raise TypeError(f"JSON cannot hold a {type(value).__name__}. Map it to a dict or a string.")


def with_names(row: Any, columns: Sequence[str] | None) -> Mapping[str, Any]:
    """A dict, namedtuple, tuple or single value, by column name."""
    if hasattr(row, "_asdict") or hasattr(row, "asDict"):
        row = row._asdict() if hasattr(row, "_asdict") else row.asDict()
    if isinstance(row, Mapping):
        return row if columns is None else {name: row[name] for name in columns}
    values = row if isinstance(row, tuple | list) else [row]
    if columns is None:
        raise SchemaError(f"The sink needs names for {row!r:.200}. Give it columns=[...].")
    if len(values) != len(columns):
        raise SchemaError(f"{row!r:.200} does not have one value for each of {list(columns)}.")
    return dict(zip(columns, values, strict=True))


def as_text_frames(rows: Iterator[Mapping[str, Any]]) -> Iterator["pl.DataFrame"]:
    """Frames of strings, with the columns of the first row."""
    import polars as pl

    names: list[str] = []
    for chunk in in_lists(rows):
        names = names or list(chunk[0])
        if unknown := set(chain.from_iterable(chunk)).difference(names):
            raise SchemaError(f"Only some records have {unknown}. Give the sink columns=[...].")
        cells = {n: [None if (v := row.get(n)) is None else str(v) for row in chunk] for n in names}
        yield pl.DataFrame(cells, schema=dict.fromkeys(names, pl.String))


def write_csv(file: BinaryIO, frames: Iterator["pl.DataFrame"], escape_formulas: bool) -> None:
    import polars as pl

    def as_text(column: pl.Series) -> pl.Series:
        text = column.cast(pl.String)
        starts = text.cast(pl.Binary).bin.get(0, null_on_oob=True)
        if set(starts.unique()).isdisjoint(_FORMULA_STARTS):
            return column
        is_formula = starts.is_in(list(_FORMULA_STARTS)).fill_null(False)
        is_formula &= ~text.str.contains(_SIGNED_NUMBER)
        return ("'" + text).zip_with(is_formula, text).alias(column.name)

    for number, frame in enumerate(frames):
        if escape_formulas:
            texts = (c for c in frame if isinstance(c.dtype, pl.String | pl.Categorical | pl.Enum))
            frame = frame.with_columns(map(as_text, texts))
            frame.columns = as_text(pl.Series(frame.columns)).to_list()
        # With one column a null would be a blank line, which readers skip.
        null = '""' if frame.width == 1 else None
        if not number:
            file.write(frame.head(0).write_csv().encode())
        _write_slices(file, frame, pl.DataFrame.write_csv, include_header=False, null_value=null)


def write_parquet(file: BinaryIO, frames: Iterator["pl.DataFrame"]) -> None:
    import polars as pl

    if held := list(frames):
        pl.concat(held, how="vertical_relaxed").write_parquet(file)
