"""The input of a frame stream that reads files."""

from typing import Any

from dstreams.pipeline.sites import calling_site
from dstreams.rdd.dataset import RDD
from dstreams.sources.contract import Source
from dstreams.sources.frames.bad_rows import RejectBadRows
from dstreams.streaming.graph import Batch, Graph, Input


class FrameFiles(Input):
    def __init__(self, graph: Graph, source: Source, name: str | None) -> None:
        super().__init__(graph, source, name)
        self._reject = RejectBadRows(calling_site())

    def make(self, batch: Batch, *inputs: Any) -> RDD:
        return super().make(batch, *inputs)._then(self._reject)
