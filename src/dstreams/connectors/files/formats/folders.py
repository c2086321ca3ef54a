"""Columns whose values are in the names of a file's folders, as in `day=2024-01-31/`."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import polars as pl

from dstreams.connectors.files.formats.bad_rows import BadRows, Chunk
from dstreams.connectors.files.formats.columns import find_columns, naming_file
from dstreams.connectors.files.formats.spellings import Spellings
from dstreams.pipeline.chunks import Frame
from dstreams.storage.lines import Span

Read = Callable[[Any, Span], Iterator[Chunk]]


def folder_values(span: Span, schema: pl.Schema) -> dict[str, str | None]:
    """The text that the folders give to columns of the schema. The innermost of a name counts."""
    folders = dict(span.folders)
    values = list(folders.values())
    positions = zip(schema, find_columns(schema.names(), list(folders)), strict=True)
    return {name: values[position] for name, position in positions if position is not None}


def with_folder_columns(read: Read) -> Read:
    """Make a format's `read` give the folders' values to the rows that have none of their own."""

    @wraps(read)
    def read_and_fill(format: Any, span: Span) -> Iterator[Chunk]:
        if not span.folders:
            yield from read(format, span)
            return
        with naming_file(span.path):
            values = [
                Spellings().parse(pl.Series(name, [text], pl.String), format.schema[name])
                for name, text in folder_values(span, format.schema).items()
            ]
        fill = [
            pl.nth(format.schema.names().index(v.name)).fill_null(pl.lit(v).first()) for v in values
        ]
        for chunk in read(format, span):
            yield chunk if isinstance(chunk, BadRows) else Frame(chunk.data.with_columns(fill))

    return read_and_fill
