"""The sinks of `saveAsTextFiles`, which makes a folder `prefix-TIME.suffix` for each batch."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from dstreams.rdd.dataset import RDD
from dstreams.sinks.contract import Delivery, Sink
from dstreams.sinks.encodings import write_text
from dstreams.sinks.folders import FolderSink
from dstreams.storage.paths import local_path


def text_files_sink(prefix: str, suffix: str | None) -> Sink:
    ending = f".{suffix}" if suffix else ""
    if "://" in prefix and not prefix.startswith("file:"):
        return RemoteTextFiles(prefix, ending)
    # The dash first, or a prefix that ends in a slash would lose it.
    return TextFiles(local_path(f"{prefix}-"), ending)


class TextFiles(FolderSink):
    has_sparks_layout = True

    def __init__(self, start: str, ending: str) -> None:
        self._start = start
        self._ending = ending
        self.description = start + ending
        self.folder = os.path.dirname(start)

    def destination(self, delivery: Delivery) -> str:
        return f"{self._start}{delivery.time}{self._ending}"

    def write_part(self, file: BinaryIO, records: Iterator[Any]) -> None:
        write_text(file, records)


class RemoteTextFiles(Sink):
    """Object stores have no rename. There a batch is whole once it has its _SUCCESS."""

    def __init__(self, prefix: str, ending: str) -> None:
        self._prefix = prefix
        self._ending = ending
        self.description = os.path.basename(prefix.partition("?")[0]) + ending

    def publish(self, delivery: Delivery, staged: RDD) -> None:
        import fsspec

        url = f"{self._prefix}-{delivery.time}{self._ending}"
        system, path = fsspec.core.url_to_fs(url)
        system.invalidate_cache()
        if not system.exists(f"{path}/_SUCCESS"):
            if system.exists(path):
                system.rm(path, recursive=True)
            staged.saveAsTextFile(url)
