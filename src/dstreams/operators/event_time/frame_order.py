"""Puts the output of a join of frames into the order of its left input."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from dstreams.engine.blocks import BlockWriter, read_blocks
from dstreams.engine.task import Task
from dstreams.frames.keys import Integers
from dstreams.frames.ordering import stable_order
from dstreams.frames.values import coarser, stacked
from dstreams.pipeline.chunks import Frame
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.state.pages import gathered
from dstreams.storage.pickles import dumps, loads

# What the rows of a partition are sorted by.
ORDER = "dstreams.first", "dstreams.second"

# A sort holds a few copies of its rows.
_SORTS_IN_MEMORY_LIMIT = 6
_SLICES_A_SPILL = 64


def by_reader(rows: pl.DataFrame, readers: Integers) -> list[Any]:
    """Each reader with its rows, pickled so that the shuffle to it only copies bytes."""
    counts = np.bincount(readers)
    if np.count_nonzero(counts) > 1 and (readers[1:] < readers[:-1]).any():
        rows = gathered(rows, stable_order(readers))
    ends = counts.cumsum().tolist()
    return [
        (reader, [dumps(Frame(rows.slice(ends[reader] - count, count)))])
        for reader, count in enumerate(counts.tolist())
        if count
    ]


@dataclass
class SortByOrder:
    """Sorts what `by_reader` sent by the columns `ORDER`, and drops them. Ties keep their order."""

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        return Flow(self._chunks(task, (loads(data).data for data in inputs[0].rows())))

    def _chunks(self, task: Task, frames: Iterator[pl.DataFrame]) -> Chunks:
        parts = map(_sorted, coarser(frames, task.settings.memory_limit // _SORTS_IN_MEMORY_LIMIT))
        held = next(parts, None)
        spills = []
        for part in parts:
            spills.append(_spilled(task, held))
            held = part
        if held is not None:
            runs = [*spills, held.iter_slices(held.height // _SLICES_A_SPILL + 1)]
            for rows in _merged(runs) if spills else [held]:
                yield Frame(rows[:, : -len(ORDER)])


def _sorted(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.rechunk()
    return gathered(rows, stable_order(*(rows[name].to_numpy() for name in ORDER)))


def _spilled(task: Task, rows: Any) -> Iterator[pl.DataFrame]:
    writer = BlockWriter(task)
    for part in rows.iter_slices(rows.height // _SLICES_A_SPILL + 1):
        writer.add(Frame(part))
    return Flow(read_blocks(writer.finish_one().value)).frames()


def _merged(runs: list[Iterator[pl.DataFrame]]) -> Iterator[pl.DataFrame]:
    """Each step takes from every run the rows up to the slice that ends first."""
    heads = {number: next(run) for number, run in enumerate(runs)}
    while heads:
        first, second, leader = min((*h[list(ORDER)].row(-1), n) for n, h in heads.items())
        taken = []
        for number, head in list(heads.items()):
            firsts, seconds = (head[name].to_numpy() for name in ORDER)
            # Of tied rows, those of an earlier run come first.
            is_due = seconds <= second if number <= leader else seconds < second
            count = np.count_nonzero((firsts < first) | ((firsts == first) & is_due))
            taken.append(head.slice(0, int(count)))
            rest = head.slice(int(count)) if count < head.height else next(runs[number], None)
            if rest is None:
                del heads[number]
            else:
                heads[number] = rest
        yield _sorted(stacked(taken))
