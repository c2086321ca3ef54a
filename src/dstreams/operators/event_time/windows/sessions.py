"""The rule of session windows. State holds a key's open sessions, stamped with their first end.

They are one flat tuple: the start, the end and the parts of each session in turn.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import polars as pl

from dstreams.engine.memory import collector_paused
from dstreams.engine.task import Task
from dstreams.operators.event_time.records import Arrivals, LeftOut
from dstreams.operators.event_time.times import Mark
from dstreams.operators.event_time.windows.shapes import END, START, Session
from dstreams.operators.event_time.windows.totals import CHANGED, Totals, received, with_arrivals
from dstreams.operators.layouts import Layout
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.state.log import Changes
from dstreams.state.table import Table
from dstreams.state.values import freeze_all, thaw_all


@dataclass
class SessionWindows:
    shape: Session
    totals: Totals
    emits_updates: bool
    mark: Mark
    layout: Layout
    timeout = 0

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        totals = self.totals
        arrived, doubtful = received(totals, inputs[0])
        known = dict.fromkeys(table.expiry.take_idle(self.mark.closing))
        if not (arrived or known):
            return
        if arrived and table.stored:
            keys = totals.python_keys(pl.concat(f.select(totals.keys) for f in arrived).unique())
            known.update(dict.fromkeys(filter(table.stored.__contains__, keys)))
        spans = with_arrivals(self._load(table, list(known)), arrived)
        sessions = totals.collect(
            self.shape.group(spans, totals.keys, *totals.merges, pl.col(CHANGED).any())
        ).sort(END)
        if doubtful:
            is_late = pl.col(CHANGED) & (pl.col(END) < self.mark.before)
            sessions = sessions.filter(~is_late)
            yield self._left_out(doubtful, sessions)
        is_closed = pl.col(END) < self.mark.closing
        if (emitted := sessions.filter(CHANGED if self.emits_updates else is_closed)).height:
            yield totals.results(emitted, self.mark)
        self._store(task, table, sessions.filter(~is_closed), known)

    def _left_out(self, doubtful: list[Arrivals], sessions: pl.DataFrame) -> Iterator[LeftOut]:
        """The records that are in none of these sessions."""
        spans: dict[Any, list[range]] = {}
        early = sessions.filter(pl.col(START) < self.shape.open_from(self.mark.before))
        for key, start, end in zip(
            self.totals.python_keys(early), early[START], early[END], strict=True
        ):
            spans.setdefault(key, []).append(range(start, end))
        for arrivals in doubtful:
            is_late = [
                not any(int(time) in span for span in spans.get(key, ()))
                for key, time in zip(arrivals.keys, arrivals.times, strict=True)
            ]
            if any(is_late):
                yield LeftOut(self.totals.evidence(arrivals, is_late))

    def _load(self, table: Table, keys: list[Any]) -> pl.DataFrame:
        stored = thaw_all(list(map(table.stored.__getitem__, keys)))
        width = 2 + self.totals.width
        flat = list(chain.from_iterable(stored))
        if len(flat) > width * len(keys):
            keys = list(chain.from_iterable(map(repeat, keys, [len(s) // width for s in stored])))
        starts, ends, *parts = (flat[i::width] for i in range(width))
        bounds = pl.Series(START, starts, pl.Int64), pl.Series(END, ends, pl.Int64)
        return self.totals.frame(keys, parts).with_columns(bounds)

    @collector_paused()
    def _store(self, task: Task, table: Table, open: pl.DataFrame, known: dict[Any, None]) -> None:
        totals = self.totals
        sessions = zip(open[START].to_list(), open[END].to_list(), *totals.parts(open), strict=True)
        flat: dict[Any, Any] = {}
        later: dict[Any, list[Any]] = {}
        for key, session in zip(totals.python_keys(open), sessions, strict=True):
            if flat.setdefault(key, session) is not session:
                later.setdefault(key, []).extend(session)
        for key, rest in later.items():
            flat[key] += tuple(rest)
        values = list(flat.values())
        closed = [key for key in known if key not in flat]
        table.record(task, Changes(list(flat), freeze_all(values), [v[1] for v in values], closed))
