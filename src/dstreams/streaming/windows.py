"""Windows. Each batch of the parent is stored once, as a pane, so a window has no long lineage."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dstreams.checkpoint.run import Part
from dstreams.durations import Duration, milliseconds
from dstreams.engine.lineage import Stage
from dstreams.engine.recipes import Stored
from dstreams.rdd.dataset import RDD
from dstreams.streaming.graph import Batch, Template

_FAN_IN = 4


class View(NamedTuple):
    """A window at the moment it fires. Panes are numbered by the parent's batches, from 1."""

    panes: dict[int, RDD]
    inside: range
    entering: range
    leaving: range

    def pick(self, numbers: range) -> list[RDD]:
        return [self.panes[number] for number in numbers if number in self.panes]


class Panes(Template):
    """Makes a `View` at each slide."""

    kind = "window"

    def __init__(self, parent: Template, length: Duration, slide: Duration | None) -> None:
        self.length = _multiple(length, "The window", parent)
        step = parent.slide if slide is None else _multiple(slide, "The slide", parent)
        super().__init__(parent.graph, [parent], step)
        self._panes: dict[int, RDD] = {}
        self._parts: dict[int, Part] = {}

    def make(self, batch: Batch, *inputs: Any) -> View | None:
        unit = self.parents[0].slide
        number = batch.elapsed // unit
        falls_between_windows = -batch.elapsed % self.slide >= self.length
        if inputs[0] is not None and not falls_between_windows:
            self._store(batch, number, inputs[0])
        if not batch.is_multiple_of(self.slide):
            return None
        end, width, step = number + 1, self.length // unit, self.slide // unit
        leaving = range(end - width - step, end - width)
        view = View(self._panes, range(end - width, end), range(end - step, end), leaving)
        self._panes = {n: pane for n, pane in self._panes.items() if n >= leaving.stop}
        for gone in leaving:
            self._parts.pop(gone, None)
        return view

    def parts(self) -> list[Part]:
        return list(self._parts.values())

    def _store(self, batch: Batch, number: int, rdd: RDD) -> None:
        sink = batch.store
        stage = Stage(rdd._frozen(), sink, folder=sink.folder)
        batch.due.append(stage)
        self._panes[number] = rdd._from(Stored(stage), rdd.partitioner)
        self._parts[number] = Part(batch.time, stage, list)


class MergedPanes:
    """Covers a window with few RDDs, by keeping the merges of aligned runs of 4, 16, ... panes.

    A slide then costs the logarithm of the window's length, with no inverse function.
    """

    def __init__(self, merge: Callable[[Sequence[RDD]], RDD]) -> None:
        self._merge = merge
        self._runs: dict[tuple[int, int], RDD | None] = {}

    def cover(self, view: View) -> list[RDD]:
        start, end = max(0, view.inside.start), view.inside.stop
        self._runs = {run: rdd for run, rdd in self._runs.items() if run[0] >= start}
        runs = []
        while start < end:
            size = 1
            while start % (size * _FAN_IN) == 0 and start + size * _FAN_IN <= end:
                size *= _FAN_IN
            runs.append(self._run(view, start, size))
            start += size
        return [rdd for rdd in runs if rdd is not None]

    def _run(self, view: View, start: int, size: int) -> RDD | None:
        if size == 1:
            return view.panes.get(start)
        if (start, size) not in self._runs:
            step = size // _FAN_IN
            parts = [self._run(view, at, step) for at in range(start, start + size, step)]
            rdds = [rdd for rdd in parts if rdd is not None]
            self._runs[start, size] = self._merge(rdds).cache() if rdds else None
        return self._runs[start, size]


def _multiple(duration: Duration, what: str, parent: Template) -> int:
    value = milliseconds(duration, what)
    if value % parent.slide:
        raise ValueError(
            f"{what} is {value / 1000} s, but the stream has a batch every "
            f"{parent.slide / 1000} s. Use a multiple of that."
        )
    return value
