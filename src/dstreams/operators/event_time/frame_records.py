"""How the rows of frames reach the rules that take whole records."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from dstreams.engine.hashing import Partitioner
from dstreams.frames import values as frame_values
from dstreams.operators.aggregates.aggregate import TIME
from dstreams.operators.event_time.frame_times import TimeColumn
from dstreams.operators.event_time.records import Arrivals, Match, first_position
from dstreams.operators.layouts import (
    StoredColumn,
)
from dstreams.pipeline.chunks import Frame
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks

Prepare = Callable[[pl.DataFrame], pl.LazyFrame]

_POSITION = "dstreams.position"


def timed_frames(
    prepare: Prepare, time: TimeColumn, earliest: int, flow: Flow
) -> Iterator[pl.DataFrame]:
    """The frames after their query, with the column `TIME`."""
    for source in frame_values.coarser(flow.frames()):
        frame = prepare(source).with_columns(time.micros().alias(TIME)).collect()
        if not (frame[TIME] >= earliest).fill_null(False).all():
            raise time.changed()
        if frame.height:
            yield frame


def without(index: int, flow: Flow, dropped: Flow) -> Chunks:
    """The rows of a partition but those at the positions in `dropped`."""
    positions, start = pl.Series(list(dropped.rows()), dtype=pl.Int64), first_position(index)
    for frame in frame_values.coarser(flow.frames()):
        yield Frame(frame.filter(~_positions(start, frame).is_in(positions.implode())))
        start += frame.height


def _positions(start: int, frame: pl.DataFrame) -> pl.Series:
    return pl.int_range(start, start + frame.height, eager=True).alias(_POSITION)


class FrameRecords:
    def __init__(self, schema: pl.Schema, time: TimeColumn, keys: Sequence[str]) -> None:
        frame_values.check_keys(schema, keys)
        self.schema, self._time, self.keys = schema, time, keys
        types = {name: frame_values.stored_type(dtype) for name, dtype in schema.items()}
        self.key_types = [types[key] for key in keys]
        self.stored_keys = tuple(map(StoredColumn, keys, self.key_types))
        self.columns = tuple(map(StoredColumn, types, types.values()))

    def scatter(
        self, earliest: int, prepare: Prepare, partitioner: Partitioner, index: int, flow: Flow
    ) -> Chunks:
        start = first_position(index)
        for frame in timed_frames(prepare, self._time, earliest, flow):
            numbered = frame.select(*self.schema, TIME, _positions(start, frame))
            yield frame_values.addressed(numbered, self.keys, partitioner)
            start += frame.height

    def receive(self, flow: Flow) -> Iterator[Arrivals]:
        for frame in flow.frames():
            keys = frame_values.python_keys(frame.select(self.keys))
            yield Arrivals(keys, frame[TIME].to_list(), frame[_POSITION].to_list(), frame)

    def evidence(self, arrivals: Arrivals, is_late: Sequence[bool]) -> Any:
        return arrivals.records.filter(is_late)

    def values(self, arrivals: Arrivals) -> Sequence[Any]:
        columns = arrivals.records.drop(TIME, _POSITION)
        return list(zip(*map(frame_values.plain, columns), strict=True))

    def join_output(self, right: "FrameRecords", matches: Sequence[Match]) -> Frame:
        nulls = (None,) * len(right.schema)
        lefts = self.frame_of([match[2] for match in matches])
        rights = right.frame_of([match[3] or nulls for match in matches]).drop(right.keys)
        names = {name: f"{name}_right" for name in rights.columns if name in self.schema}
        return Frame(lefts.hstack(rights.rename(names)))

    def frame_of(self, rows: list[tuple[Any, ...]]) -> pl.DataFrame:
        columns = [[row[i] for row in rows] for i in range(len(self.schema))]
        return frame_values.frame_of(columns, self.schema)
