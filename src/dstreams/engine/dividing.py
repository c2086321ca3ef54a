"""Divides records evenly among partitions, and keeps their order."""

import bisect
from collections.abc import Sized
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import NamedTuple

from dstreams.engine.blocks import Block, BlockWriter, read_blocks
from dstreams.engine.lineage import Recipe, Stage
from dstreams.engine.task import Operator, Task, Written
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks


class _Piece(NamedTuple):
    size: int
    blocks: list[Block]


class StorePieces:
    """Stores a partition in pieces that can be read apart."""

    def write(self, task: Task, flow: Flow) -> Written:
        writer, sizes = BlockWriter(task), []
        for number, chunk in enumerate(flow.portions(writer.portion)):
            writer.portion.adjust(len(chunk), writer.add(chunk, number))
            sizes.append(len(chunk))
        blocks, files = writer.finish()
        return Written([_Piece(size, blocks[i]) for i, size in enumerate(sizes)], files)


class Divided(Recipe):
    """Each partition is an equal stretch of the records that `StorePieces` stored in a stage."""

    def __init__(self, stage: Stage, count: int) -> None:
        self.stages = [stage]
        self._count = count
        self._listed: tuple[int, list[_Piece], list[int]] | None = None

    def count(self) -> int:
        return self._count

    def operator(self, index: int) -> Operator:
        stage = self.stages[0]
        if self._listed is None or self._listed[0] != stage.generation:
            pieces = [piece for i in stage.indexes for piece in stage.values[i]]
            starts = list(accumulate((piece.size for piece in pieces), initial=0))
            self._listed = stage.generation, pieces, starts
        _, pieces, starts = self._listed
        # Rounded up, so that the first partitions get the records if there are too few for all.
        start, end = (-(-starts[-1] * i // self._count) for i in (index, index + 1))
        first, last = bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, end)
        blocks = [block for piece in pieces[first:last] for block in piece.blocks]
        return _ReadStretch(blocks, start - starts[first], end - starts[first])


@dataclass
class _ReadStretch:
    blocks: list[Block]
    start: int
    end: int

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        return Flow(self._chunks(task))

    def _chunks(self, task: Task) -> Chunks:
        """Only the chunks at the two ends are cut. A frame is one record, so it never is."""
        start, end = self.start, self.end
        for chunk in read_blocks(self.blocks, task.other_nodes):
            assert isinstance(chunk, Sized)
            if start <= 0 and len(chunk) <= end:
                yield chunk
            elif records := list(islice(chunk, max(start, 0), end)):
                yield records
            start, end = start - len(chunk), end - len(chunk)
