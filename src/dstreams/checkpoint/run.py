"""Where one run of a streaming job keeps its state."""

import functools
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from dstreams.engine.lineage import Stage
from dstreams.storage.durable import sync, write_atomically
from dstreams.storage.entries import Extent

FORMAT_VERSION = 1


class Part:
    """Stored data that an operator carries to later batches: a table, or a window's pane."""

    def __init__(self, time: int, stage: Stage, extents: Callable[[Any], Iterable[Extent]]) -> None:
        self.time = time
        self.stage = stage
        self._extents = extents

    @functools.cached_property
    def entry(self) -> msgspec.Raw:
        """Encoded once, since a pane is listed again in every batch of its window."""
        partitions = [
            [(os.path.basename(path), start, end) for path, start, end in self._extents(value)]
            for value in map(self.stage.values.get, self.stage.indexes)
        ]
        return msgspec.Raw(msgspec.json.encode({"time": self.time, "partitions": partitions}))


class Operator(NamedTuple):
    kind: str
    name: str | None
    parts: Sequence[Part]


class Run:
    """Without a checkpoint folder, a run is temporary: nothing is synced and nothing is listed."""

    def __init__(self, root: str, durable: bool) -> None:
        os.makedirs(root, exist_ok=True)
        self.folder = tempfile.mkdtemp(prefix=time.strftime("run-%Y%m%d-%H%M%S-"), dir=root)
        self.durable = durable
        # Holding the stages holds their files.
        self._committed: list[Stage] = []
        if durable:
            sync(root)

    def log_plan(self, batch_time: int, inputs: list[Any]) -> None:
        if self.durable:
            self._write("plan", {"time": batch_time, "inputs": inputs})

    def commit(self, batch_time: int, positions: list[Any], operators: list[Operator]) -> None:
        if self.durable:
            listed = [
                {"kind": kind, "name": name, "parts": [part.entry for part in parts]}
                for kind, name, parts in operators
            ]
            self._write("manifest", {"time": batch_time, "sources": positions, "operators": listed})
            self._committed = [part.stage for operator in operators for part in operator.parts]

    def close(self) -> None:
        for stage in self._committed:
            for leases in stage.leases.values():
                for lease in leases:
                    if os.path.dirname(lease.path) == self.folder:
                        lease.keep_for_good()
        self._committed = []

    def _write(self, name: str, content: dict[str, Any]) -> None:
        body = msgspec.json.encode(content)
        header = f"dstreams {FORMAT_VERSION} {zlib.crc32(body):08x}\n".encode()
        write_atomically(os.path.join(self.folder, name), header + body)
