"""Text, JSON lines, CSV and Parquet files."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, BinaryIO

from dstreams.connectors.files import encoders
from dstreams.connectors.files.folders import FolderSink
from dstreams.connectors.frame_sink import FrameSink
from dstreams.storage.paths import local_path
from dstreams.streaming.sink import Delivery

_EXTENSIONS = {"text": ".txt", "json": ".jsonl", "csv": ".csv", "parquet": ".parquet"}


class Files(FrameSink, FolderSink):
    """Writes each batch that has records to `path/batch-TIME-RUN/part-NNNNN.*`.

    `columns` names the values of tuples, or picks those of dicts. Rows need a `schema` for
    Parquet. In CSV, text that a spreadsheet would run gets a leading ' unless `escapeFormulas`
    is false.
    """

    stored_kind = "Files"

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str = "text",
        *,
        columns: Sequence[str] | None = None,
        schema: Any = None,
        escapeFormulas: bool = True,
    ) -> None:
        self._format = "json" if format == "jsonl" else format
        if self._format not in _EXTENSIONS:
            raise ValueError(f"{format!r} is not a format. Use one of {', '.join(_EXTENSIONS)}.")
        self.description = self._folder = self.folder = local_path(path)
        self.extension = _EXTENSIONS[self._format]
        self._columns = None if columns is None else list(columns)
        self._escape_formulas = escapeFormulas
        self._schema = None
        if schema is not None:
            from dstreams.frames.schema import as_schema

            self._schema = as_schema(schema)

    def destination(self, delivery: Delivery) -> str:
        return os.path.join(self._folder, f"batch-{delivery.time:013}-{_owner(delivery)}")

    def batch_names(self, delivery: Delivery) -> str:
        return rf"batch-\d+-{re.escape(_owner(delivery))}"

    def stage_as(self, delivery: Delivery, records: Iterator[Any], are_frames: bool) -> list[Any]:
        return self.stage_file(delivery, lambda file: self.write_part(file, records, are_frames))

    def write_part(self, file: BinaryIO, records: Iterator[Any], are_frames: bool) -> None:
        for first in islice(records, 1):
            records = chain([first], records)
            if are_frames:
                frames = (f[self._columns] if self._columns else f for f in records if f.height)
                self._write_frames(file, frames)
            else:
                self._write_rows(file, records)

    def _write_rows(self, file: BinaryIO, rows: Iterator[Any]) -> None:
        if self._columns or (self._format == "csv" and not self._schema):
            rows = (encoders.with_names(row, self._columns) for row in rows)
        if self._schema:
            self._write_frames(file, encoders.as_typed_frames(rows, self._schema))
        elif self._format == "csv":
            self._write_frames(file, encoders.as_text_frames(rows))
        elif self._format == "json":
            encoders.write_json(file, rows)
        elif self._format == "text":
            encoders.write_text(file, rows)
        else:
            raise ValueError("Parquet needs the types of the columns. Give the sink a schema.")

    def _write_frames(self, file: BinaryIO, frames: Iterator[Any]) -> None:
        if self._format == "csv":
            encoders.write_csv(file, frames, self._escape_formulas)
        elif self._format == "parquet":
            encoders.write_parquet(file, frames)
        else:
            is_json = self._format == "json"
            for frame in frames:
                (encoders.write_json_frame if is_json else encoders.write_text_frame)(file, frame)


def _owner(delivery: Delivery) -> str:
    """Two sinks may share a folder, and so may two runs."""
    return f"{delivery.run[:8]}-{delivery.sink.rpartition('-')[2]}"
