"""An aggregate of a stream by `session_window`."""

from collections.abc import Iterator

import msgspec
import polars as pl

from dstreams.engine.task import Task
from dstreams.frames.keys import HASH
from dstreams.frames.values import coarser
from dstreams.operators.layouts import Layout
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.sql.plan.nodes import Aggregate
from dstreams.sql.plan.ordering import with_sessions
from dstreams.sql.streaming.aggregates import Aggregation
from dstreams.sql.streaming.rules import DUE, microseconds_of
from dstreams.state.pages import PageTable


class Sessions(Aggregation):
    """A row is late if the session that it would have by itself has closed."""

    title = "sessionWindowStateStoreSaveExec"

    def __init__(self, node: Aggregate, mode: str) -> None:
        super().__init__(node, mode)
        place = next(i for i, key in enumerate(node.keys) if key.window == "session")
        self._column = node.keys[place]
        self._row_keys = tuple(key for key in node.keys if key != self._column)
        stored = [key.changed(key=name) for key, name in zip(node.keys, self.keys, strict=True)]
        self._session, self._others = stored.pop(place), tuple(stored)
        self.keys = [key.key for key in stored]
        self.closes = True
        assert isinstance(self.layout, Layout)
        self.layout = msgspec.structs.replace(self.layout, mode="sessions")

    def apply(self, task: Task, table: PageTable, time: int, *inputs: Flow) -> Chunks:
        rows, added, updated = self._timed(table), 0, 0
        if frames := list(inputs[0].frames()):
            arrived = pl.concat(frames, how="vertical_relaxed")
            probes = arrived[[*self.keys, HASH]].unique()
            held = list(rows.find(probes))
            for found in held:
                rows.remove(found.ids)
            states = [*(found.rows[arrived.columns] for found in held), arrived]
            every = pl.concat(states, how="vertical_relaxed").drop(HASH)
            totals = self._merged([with_sessions(self._session, self._others, every)])
            due = microseconds_of(self._session.key, self._column.type).alias(DUE)
            rows.add(totals.with_columns(due, pl.Series(HASH, self._hashes(totals))))
            updated = totals.height
            added = updated - sum(len(found.ids) for found in held)
        closed = rows.take_before(self._closed_before) if self._mode == "append" else []
        rows.save(task)
        self._report(table, added, updated, sum(map(len, closed)))
        return self._emit(closed if self._mode == "append" else self._timed(table).scan())

    def _prepared(self, side: int, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in coarser(frames):
            if self._column.delay is not None:
                frame = self._on_time(frame, microseconds_of(self._column.key, self._column.type))
            sessions = with_sessions(self._column, self._row_keys, frame)
            yield self._aggregator.start(sessions, self.moment)
