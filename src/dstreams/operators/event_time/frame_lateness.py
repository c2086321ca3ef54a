"""Finds the rows that an operator left out among those of their origin.

`mapFrames` may drop any column, so a row cannot carry its position. It is known by its values.
"""

from functools import partial
from typing import Any

import polars as pl

from dstreams.engine.operators import Apply
from dstreams.frames.values import stacked
from dstreams.operators.aggregates.aggregate import TIME
from dstreams.operators.event_time.frame_times import TimeColumn
from dstreams.operators.event_time.lateness import Lateness
from dstreams.operators.event_time.timing import StreamWatermark
from dstreams.operators.frames import Frames
from dstreams.pipeline.chunks import Frame
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.rdd import primitives
from dstreams.streaming.graph import StreamNode

_ROW, _REPEAT = "dstreams.row", "dstreams.repeat"


class FrameLateness(Lateness):
    def __init__(self, origin: StreamNode, timing: StreamWatermark, column: str) -> None:
        super().__init__(origin, timing)
        self._column = column

    def _find(self, made: Frames, evidence: list[Any]) -> set[int]:
        late, behind = stacked(evidence), self._behind(made).with_row_index(_ROW)
        if not late.join(behind, TIME, "anti").is_empty():
            raise self._time(made).changed()
        # The time, and every column that has reached the operator unchanged.
        same = [TIME]
        for name, dtype in behind.schema.items():
            if name == TIME or late.schema.get(name) != dtype or dtype.is_nested():
                continue
            if late.join(behind, [*same, name], "anti", nulls_equal=True).is_empty():
                same.append(name)
        # Of rows that are alike in those, as many as were left out.
        repeat = pl.int_range(pl.len()).over(same).alias(_REPEAT)
        found = behind.with_columns(repeat).join(
            late.with_columns(repeat), [*same, _REPEAT], "semi", nulls_equal=True
        )
        return set(found[_ROW])

    def _select(self, made: Frames, positions: set[int]) -> Frames:
        late = [self._behind(made)[sorted(positions)].drop(TIME)] if positions else []
        records = made.source.ctx.parallelize(late, 1)
        return Frames(primitives.then(records, Apply(_as_chunks, self.origin.site)), made.schema)

    def _behind(self, made: Frames) -> pl.DataFrame:
        behind = partial(_before, self._time(made), self.timing.mark.before)
        return stacked(made.rdd().map(behind).collect())

    def _time(self, made: Frames) -> TimeColumn:
        return TimeColumn.find(made.schema, self._column, self.timing.mark.unit)


def _as_chunks(index: int, flow: Flow) -> Chunks:
    return map(Frame, flow.rows())


def _before(time: TimeColumn, watermark: int, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(time.micros().alias(TIME)).filter(pl.col(TIME) < watermark)
