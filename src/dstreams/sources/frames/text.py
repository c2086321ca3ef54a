"""Text files as frames with one row a line."""

from collections.abc import Iterator

import polars as pl

from dstreams.storage.lines import Span, last_line_end, read_blocks, with_lf_endings

TEXT_SCHEMA = pl.Schema({"value": pl.String})

_BLOCK_BYTES = 2 << 20
# Polars decompresses whatever begins as zlib, gzip or zstd data does, even the text "x^2".
_SIGNATURE_STARTS = b"x\x1f("


class Text:
    """The lines that `textFileStream` gives, in the column "value"."""

    has_lines = True

    def __init__(self, schema: pl.Schema) -> None:
        if schema != TEXT_SCHEMA:
            raise TypeError("The text format has one String column, 'value'. Leave the schema out.")
        self.schema = schema

    def record_end(self, path: str, start: int, limit: int) -> int:
        return last_line_end(path, start, limit)

    def read(self, span: Span) -> Iterator[list[pl.DataFrame]]:
        for block in read_blocks(span, _BLOCK_BYTES):
            padding = b"\n" if block[0] in _SIGNATURE_STARTS else b""
            data = padding + with_lf_endings(block)
            try:
                lines = pl.read_lines(data, name="value")
            except pl.exceptions.ComputeError:
                lines = pl.read_lines(data.decode(errors="replace").encode(), name="value")
            yield [lines.slice(len(padding))]
