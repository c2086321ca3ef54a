"""Text files as frames with one row a line."""

from collections.abc import Iterator

import polars as pl

from dstreams.storage.lines import Span, last_line_end, read_blocks, with_lf_endings

TEXT_SCHEMA = pl.Schema({"value": pl.String})

_BLOCK_BYTES = 4 << 20


class Text:
    """The lines that `textFileStream` gives, in the column "value"."""

    def __init__(self, schema: pl.Schema) -> None:
        if schema != TEXT_SCHEMA:
            raise TypeError("The text format has one String column, 'value'. Leave the schema out.")
        self.schema = schema

    def record_end(self, path: str, start: int, limit: int) -> int:
        return last_line_end(path, start, limit)

    def read(self, span: Span) -> Iterator[list[pl.DataFrame]]:
        for block in read_blocks(span, _BLOCK_BYTES):
            # Polars would take a block that begins with "x^" for zlib data, so an empty line leads.
            data = b"\n" + with_lf_endings(block)
            try:
                lines = pl.read_lines(data, name="value")
            except pl.exceptions.ComputeError:
                lines = pl.read_lines(data.decode(errors="replace").encode(), name="value")
            yield [lines.slice(1)]
