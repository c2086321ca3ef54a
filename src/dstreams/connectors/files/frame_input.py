"""The input of a frame stream that reads files."""

from typing import Any

from dstreams.connectors.files.formats.bad_rows import RejectBadRows
from dstreams.rdd import primitives
from dstreams.rdd.rdd import RDD
from dstreams.sites import calling_site
from dstreams.streaming.graph import Batch, Graph, Input
from dstreams.streaming.source import Source


class FrameFiles(Input):
    def __init__(self, graph: Graph, source: Source, name: str | None) -> None:
        super().__init__(graph, source, name)
        self._reject = RejectBadRows(calling_site())

    def make(self, batch: Batch, *inputs: Any) -> RDD:
        return primitives.then(super().make(batch, *inputs), self._reject)
