"""How the rows of frames reach the rules that take whole records."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from dstreams.engine.hashing import Partitioner
from dstreams.frames import values as frame_values
from dstreams.operators.aggregates.aggregate import TIME
from dstreams.operators.event_time.frame_times import TimeColumn
from dstreams.operators.event_time.records import first_position
from dstreams.operators.frames import FrameQuery
from dstreams.operators.layouts import (
    StoredColumn,
)
from dstreams.pipeline.chunks import Frame, Pairs
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks

POSITION = "dstreams.position"
_DICTS_PER_CHUNK = 1024


def timed_frames(
    prepare: FrameQuery, time: TimeColumn | None, earliest: int, flow: Flow
) -> Iterator[pl.DataFrame]:
    """The frames after their query, with the column `TIME`. With no event time, that is 0."""
    for source in frame_values.coarser(flow.frames()):
        frame = prepare.run(source)
        times = time.of(frame) if time else pl.Series(TIME, np.zeros(frame.height, np.int64))
        frame = frame.hstack([times])
        if time and (times.has_nulls() or (times.to_numpy() < earliest).any()):
            raise time.changed()
        if frame.height:
            yield frame


def timed_dicts(time: TimeColumn, earliest: int, index: int, flow: Flow) -> Chunks:
    """(time, dict) for each row."""
    for frame in timed_frames(FrameQuery(), time, earliest, flow):
        for part in frame.iter_slices(_DICTS_PER_CHUNK):
            yield Pairs(part.drop_in_place(TIME).to_list(), part.to_dicts())


def without(index: int, flow: Flow, dropped: Flow) -> Chunks:
    """The rows of a partition but those at the positions in `dropped`."""
    positions = np.sort(np.concatenate([np.empty(0, np.int64), *dropped.rows()]))
    start = first_position(index)
    for frame in flow.frames():
        first, last = positions.searchsorted([start, start + frame.height])
        is_kept = np.ones(frame.height, bool)
        is_kept[positions[first:last] - start] = False
        yield Frame(frame.filter(is_kept) if first < last else frame)
        start += frame.height


class FrameRecords:
    def __init__(self, schema: pl.Schema, time: TimeColumn | None, keys: Sequence[str]) -> None:
        frame_values.check_keys(schema, keys)
        self.schema, self._time, self.keys = schema, time, keys
        types = {name: frame_values.stored_type(dtype) for name, dtype in schema.items()}
        self.key_types = [types[key] for key in keys]
        self.stored_keys = tuple(map(StoredColumn, keys, self.key_types))
        self.columns = tuple(map(StoredColumn, types, types.values()))

    def scatter(
        self, earliest: int, prepare: FrameQuery, partitioner: Partitioner, index: int, flow: Flow
    ) -> Chunks:
        start = first_position(index)
        for frame in timed_frames(prepare, self._time, earliest, flow):
            positions = pl.Series(POSITION, np.arange(start, start := start + frame.height))
            numbered = pl.DataFrame([*map(frame.get_column, [*self.schema, TIME]), positions])
            yield frame_values.addressed(numbered, self.keys, partitioner)
