"""The two sides of `runningAggregate`: partial results by key, and their merge into state."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress, repeat
from operator import is_not

import polars as pl

from dstreams.engine.hashing import Partitioner
from dstreams.engine.task import Task
from dstreams.frames.values import (
    addressed,
    coarser,
    columns_of,
    frame_of,
    plain,
    python_keys,
    records_of,
    stacked,
)
from dstreams.operators.aggregates.aggregate import Aggregate
from dstreams.operators.aggregates.partials import Partials, collected, merged, merged_in_runs
from dstreams.pipeline.chunks import Frame
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.state.table import Table
from dstreams.state.values import freeze_all, thaw_all

_ROW = "row"
_UNKNOWN = object()


class RunningAggregate:
    timeout: int | None = None

    def __init__(
        self, schema: pl.Schema, by: Sequence[str], aggregates: Mapping[str, Aggregate]
    ) -> None:
        self._partials = partials = Partials(schema, by, aggregates)
        self.output_schema = partials.finish(partials.empty).schema
        self.layout = partials.layout

    def scatter(
        self,
        prepare: Callable[[pl.DataFrame], pl.LazyFrame],
        partitioner: Partitioner,
        index: int,
        flow: Flow,
    ) -> Chunks:
        """The map side. It yields a state partition's index with a chunk of partial results."""
        summaries = (self._summarise(prepare(frame)) for frame in coarser(flow.frames()))
        for frame in merged_in_runs(summaries, self._merge):
            yield addressed(frame, self._partials.keys, partitioner)

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        frames = list(inputs[0].frames())
        if not frames:
            return
        partials = self._partials
        totals = arrived = merged(frames, self._merge)
        keys = python_keys(arrived.select(partials.keys))
        # A single null part is stored as None, so that cannot mean an unknown key.
        held = list(map(table.stored.get, keys, repeat(_UNKNOWN)))
        is_known = list(map(is_not, held, repeat(_UNKNOWN)))
        if stored := thaw_all(list(compress(held, is_known))):
            parts = arrived.select(partials.parts)
            earlier = frame_of(columns_of(stored, parts.width), parts.schema)
            parts = parts.with_row_index(_ROW)
            earlier.insert_column(0, parts[_ROW].filter(pl.Series(is_known, dtype=pl.Boolean)))
            sums = stacked([earlier, parts]).group_by(_ROW).agg(partials.merges).sort(_ROW)
            totals = arrived.select(partials.keys).hstack(sums.drop(_ROW))
        table.change(task, keys, freeze_all(records_of([plain(totals[p]) for p in partials.parts])))
        yield Frame(partials.finish(totals))

    def _summarise(self, rows: pl.LazyFrame) -> pl.DataFrame:
        return collected(rows.group_by(self._partials.key_columns).agg(self._partials.of_rows))

    def _merge(self, frame: pl.DataFrame) -> pl.DataFrame:
        return collected(frame.lazy().group_by(self._partials.keys).agg(self._partials.merges))
