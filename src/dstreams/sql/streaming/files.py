"""A folder of files as a query's source, and as its sink."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dstreams.connectors.files.journal import File
from dstreams.connectors.files.source import FileSource, Plan
from dstreams.connectors.files.writers import has_writer
from dstreams.errors import DamagedDataError
from dstreams.rdd.rdd import RDD
from dstreams.sql.io.file_writing import FileWriter, Move, reveal
from dstreams.sql.io.files import SPARK_LOG, FileTable, spark_batches, spark_log
from dstreams.sql.io.options import Options
from dstreams.sql.streaming.sources import NO_LIMIT, QuerySource
from dstreams.storage.durable import write_atomically
from dstreams.storage.paths import local_path
from dstreams.streaming.sink import Delivery, Sink
from dstreams.streaming.source import Amount

# Spark's log holds all that came before in every tenth entry.
_COMPACTED_EVERY = 10


def check_source(path: str, options: Options) -> None:
    options.refuse(
        "a stream of files",
        latestFirst="false",
        fileNameOnly="false",
        cleanSource="off",
        maxBytesPerTrigger=None,
    )
    options.number("maxFilesPerTrigger")
    if os.path.isdir(os.path.join(local_path(path), SPARK_LOG)):
        raise NotImplementedError(
            f"Spark's file sink writes {path}, and dstreams cannot follow its log as a stream. "
            "Run that query on dstreams too, with a new folder."
        )


class Folder(FileSource, QuerySource):
    def __init__(
        self, table: FileTable, places: Sequence[int], options: Options, is_once: bool
    ) -> None:
        pattern = local_path(table.paths[0])
        if options.flag("recursiveFileLookup"):
            pattern = os.path.join(pattern, "**")
        if names := options.get("pathglobfilter"):
            pattern = os.path.join(pattern, names)
        most = None if is_once else options.number("maxFilesPerTrigger")
        super().__init__(pattern, table.format(places), skip_existing=False, max_files=most)
        self.title = f"FileStreamSource[file:{pattern}]"

    def plan(self, limit: Amount) -> Plan | None:
        return super().plan(NO_LIMIT)

    def offsets(self) -> Any:
        return {"logOffset": self.position()["end"]}

    def _is_finished(self, file: File, size: int) -> bool:
        """Spark takes files to arrive whole, so one that nobody has open is not waited for."""
        return has_writer(file.path) is False or super()._is_finished(file, size)


class PartFiles(Sink):
    """Each file appears once and whole, by a rename after the commit."""

    takes_frames = staged_knows_destination = True

    def __init__(self, writer: FileWriter) -> None:
        self._writer = writer
        self.description = self.folder = writer.folder

    def stage(self, delivery: Delivery, records: Iterator[Any]) -> list[Move]:
        staging = self._staging(delivery)
        return self._writer.stage(
            staging, str(delivery.time), delivery.run, delivery.partition, records
        )

    def check_history(self, delivery: Delivery) -> None:
        self._checked_mark(self._staging(delivery), delivery)

    def publish(self, delivery: Delivery, staged: RDD) -> None:
        if not (moves := staged.collect() if delivery.partitions else []):
            return
        # Where they were staged, even if the query now writes elsewhere.
        staging = os.path.dirname(moves[0][0])
        if self._checked_mark(staging, delivery) != delivery.token:
            if lost := [move[0] for move in moves if not any(map(os.path.exists, move))]:
                raise DamagedDataError(
                    f"{lost[0]} holds committed output, and is missing, with no sign that it was "
                    "published. Put it back, or mount its disk."
                )
            reveal([move for move in moves if os.path.exists(move[0])])
            _add_to_sparks_log(os.path.dirname(staging), [final for _, final in moves])
            write_atomically(os.path.join(staging, "mark"), delivery.token.encode())
        for name in os.listdir(staging):
            # What failed attempts have left, but nothing that a later driver has staged.
            if (time := name.partition("-")[0]).isdecimal() and int(time) <= delivery.time:
                os.unlink(os.path.join(staging, name))

    def _staging(self, delivery: Delivery) -> str:
        return os.path.join(self._writer.folder, f".staging-{delivery.run}-{delivery.sink}")

    def _checked_mark(self, staging: str, delivery: Delivery) -> str | None:
        """Only a new or emptied folder may lack the mark, since it holds no other history."""
        path = Path(staging, "mark")
        mark, folder = path.read_text() if path.exists() else None, path.parent.parent
        parts = folder.rglob(f"part-*-{delivery.run[:8]}-*")
        if mark or (delivery.previous and any(parts)):
            delivery.check_follows(mark, str(folder))
        return mark


def _add_to_sparks_log(folder: str, paths: Sequence[str]) -> None:
    """In a folder that has this log, readers see only the files that it lists."""
    if not os.path.isdir(log := os.path.join(folder, SPARK_LOG)):
        return
    entries = [
        json.dumps(
            {
                "path": Path(path).as_uri().replace("%3D", "="),
                "size": status.st_size,
                "isDir": False,
                "modificationTime": status.st_mtime_ns // 1_000_000,
                "blockReplication": 1,
                "blockSize": 32 << 20,
                "action": "add",
            }
        )
        for path, status in zip(paths, map(os.stat, paths), strict=True)
    ]
    batches = spark_batches(log)
    last = max(batches, default=-1)
    if batches and os.path.basename(paths[0]) in Path(batches[last]).read_text("utf-8"):
        return
    name = str(last + 1)
    if (last + 2) % _COMPACTED_EVERY == 0:
        name, entries = f"{name}.compact", spark_log(log) + entries
    write_atomically(os.path.join(log, name), "\n".join(["v1", *entries]).encode())
