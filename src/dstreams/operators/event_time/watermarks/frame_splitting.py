"""Reads the event times of frames, and rejects the rows whose time is unreadable."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from dstreams.engine.blocks import BlockWriter
from dstreams.frames.keys import Integers
from dstreams.frames.values import coarser
from dstreams.operators.event_time.frame_times import TimeColumn
from dstreams.operators.event_time.times import unreadable
from dstreams.operators.event_time.watermarks.splitting import TimeStats, sampled
from dstreams.operators.frames import FrameQuery
from dstreams.pipeline.chunks import Frame
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.rejects import Rejects, handle_failure
from dstreams.sites import Site


@dataclass
class FrameSplitter:
    query: FrameQuery
    time: TimeColumn
    site: Site

    def split(
        self, flow: Flow, watermark: int, writer: BlockWriter, rejects: Rejects | None
    ) -> Iterator[TimeStats]:
        for source in coarser(flow.frames()):
            frame = self.query.run(source)
            times = self.time.of(frame)
            if rejects:
                rejects.seen += frame.height
            if times.has_nulls():
                self._reject(frame.filter(times.is_null()), rejects)
                frame, times = frame.filter(times.is_not_null()), times.drop_nulls()
            if frame.height:
                writer.add(Frame(frame))
                yield from self._stats(times.to_numpy(), watermark)

    def _stats(self, times: Integers, watermark: int) -> Iterator[TimeStats]:
        yield TimeStats(sample=[int(times[index]) for index in sampled(len(times))])
        if times.min() < watermark:
            count, times = len(times), times[times >= watermark]
            yield TimeStats(count - len(times))
        if len(times):
            oldest, newest, tail = int(times.min()), int(times.max()), tuple(times[-3:].tolist())
            yield TimeStats(0, oldest, newest, tail, self.time.form, len(times))

    def outline(self, step: int, bound: int, flow: Flow) -> list[int]:
        time, outline = pl.col("time"), []
        for frame in flow.frames():
            times = self.time.of(frame).to_frame("time").filter(time <= bound)
            steps = times.group_by(step=time // step).agg(first=time.min(), last=time.max())
            outline += [*steps["first"], *steps["last"]]
        return outline

    def _reject(self, rows: pl.DataFrame, rejects: Rejects | None) -> None:
        name = self.time.name
        # Python has no datetime for a time that is out of range.
        for row in rows.with_columns(pl.col(name).to_physical()).iter_rows(named=True):
            error = unreadable(row[name], self.time.unit)
            if not handle_failure(error, self.site, rejects, row):
                raise error
