"""File formats that are read as Polars frames. A chunk is a `Frame`, or bad rows."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import polars as pl

from dstreams.connectors.files.format import Format
from dstreams.connectors.files.formats.bad_rows import Chunk
from dstreams.connectors.files.formats.csv import Csv
from dstreams.connectors.files.formats.json import JsonLines
from dstreams.connectors.files.formats.parquet import Parquet
from dstreams.connectors.files.formats.text import TEXT_SCHEMA, Text
from dstreams.frames.schema import as_schema
from dstreams.storage.lines import Span

__all__ = ["FrameFormat", "frame_format"]


class FrameFormat(Format, Protocol):
    """A format whose frames all have exactly the columns and types of `schema`."""

    schema: pl.Schema

    def read(self, span: Span) -> Iterator[Chunk]: ...


_FORMATS: dict[str, Callable[..., FrameFormat]] = {
    "csv": Csv,
    "json": JsonLines,
    "jsonl": JsonLines,
    "parquet": Parquet,
    "text": Text,
}


def frame_format(name: str, schema: Any = None, **options: Any) -> FrameFormat:
    """The format called `name`. Only "text" can do without a schema."""
    if name not in _FORMATS:
        raise ValueError(f"Unknown format {name!r}. Use one of: {', '.join(_FORMATS)}.")
    create = _FORMATS[name]
    known = list(inspect.signature(create).parameters)[1:]
    if unknown := [option for option in options if option not in known]:
        raise TypeError(
            f"The {name} format has no option {unknown[0]!r}. "
            f"Its options are: {', '.join(known) or 'none'}."
        )
    if schema is None and name != "text":
        raise TypeError(
            f"The {name} format needs a schema, such as schema={{'user': str, 'price': float}}."
        )
    return create(as_schema(TEXT_SCHEMA if schema is None else schema), **options)
