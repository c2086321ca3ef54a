"""Turns the tasks of one batch into a record of its stages and their lineage."""

import time

from dstreams.engine.driver import Attempt, Lost
from dstreams.engine.failures import Failure
from dstreams.engine.lineage import Node, Stage
from dstreams.engine.recipes import Shuffled
from dstreams.engine.worker import Missing
from dstreams.monitoring.lifted import Lifted
from dstreams.monitoring.records import BatchFigures, BatchRecord, Rdd, StageRun
from dstreams.monitoring.words import shown
from dstreams.streaming.events import Activity

_MOST_STAGES = 60
_MOST_RDDS = 40
_MOST_LISTED = 20


class Trace:
    """Times are seconds since the batch began."""

    def __init__(self, lifted: Lifted, began_at: float, activity: Activity) -> None:
        self._lifted = lifted
        self._began_at = began_at
        self._stages: dict[int, StageRun] = {}
        # By stage: the partitions that have had a task. None if that was in an earlier batch.
        self._tried: dict[int, set[int] | None] = {}
        self._recomputed = 0
        self._activity, self._activity_start = activity, 0.0
        # When any task ran during the activity, in order and without overlaps.
        self._busy: list[tuple[float, float]] = []
        self._driver_seconds: dict[Activity, float] = {}

    def switch_to(self, activity: Activity) -> None:
        now = time.perf_counter() - self._began_at
        seconds = now - self._activity_start
        while self._busy:
            start, end = self._busy.pop()
            seconds -= end - max(start, self._activity_start)
        self._driver_seconds[self._activity] = self._driver_seconds.get(self._activity, 0) + seconds
        self._activity, self._activity_start = activity, now

    def add(self, attempt: Attempt) -> None:
        stage, index, seconds = attempt.launch.stage, attempt.launch.index, attempt.seconds
        end = time.perf_counter() - self._began_at
        start = max(0.0, end - seconds)
        self._note_busy(start, end)
        if stage.id not in self._tried:
            self._open(stage, start)
        tried = self._tried[stage.id]
        is_again = tried is None or index in tried
        self._recomputed += is_again
        if tried is not None:
            tried.add(index)
        if run := self._stages.get(stage.id):
            run.start, run.end = min(run.start, start), end
            run.tasks += 1
            run.longest_task = max(run.longest_task, seconds)
            if is_again and len(run.recomputed) < _MOST_LISTED:
                run.recomputed.append(index)
            if (mishap := _mishap(attempt)) and len(run.mishaps) < _MOST_LISTED:
                run.mishaps.append(f"Partition {index} {mishap}.")

    def stop(self) -> None:
        self.switch_to("")

    def record(self, figures: BatchFigures) -> BatchRecord:
        figures.seconds, figures.recomputed = self._activity_start, self._recomputed
        figures.span = max(figures.span, figures.seconds)
        left_out = len(self._tried) - len(self._stages)
        return BatchRecord(figures, list(self._stages.values()), left_out, self._driver_seconds)

    def _note_busy(self, start: float, end: float) -> None:
        while self._busy and self._busy[-1][1] >= start:
            start = min(start, self._busy.pop()[0])
        self._busy.append((start, end))

    def _open(self, stage: Stage, start: float) -> None:
        # Only the loss of its output gives a stage a later generation.
        self._tried[stage.id] = None if stage.generation else set()
        if len(self._stages) < _MOST_STAGES:
            nodes = _computed_for(stage.node) if stage.node else []
            run = StageRun(stage.id, stage.site, list(map(_plain, nodes)), start)
            self._stages[stage.id] = run
            if nodes:
                self._lifted.look_up(run, nodes)


def _computed_for(end: Node) -> list[Node]:
    """The nodes nearest to the end of a stage, each after its parents."""
    nodes = [end]
    for node in nodes:
        if node.cache is None or not node.cache.is_complete:
            for parent in node.recipe.parents:
                if len(nodes) == _MOST_RDDS:
                    break
                if parent not in nodes:
                    nodes.append(parent)
    # Parents are made before their children, but a checkpoint gives a node new ones.
    return [*sorted(nodes[1:], key=lambda node: node.id), end]


def _plain(node: Node) -> Rdd:
    recipe, cache = node.recipe, node.cache
    if cache is not None and cache.is_complete:
        return Rdd(node.id, node.site, node.count, [], [], False, "read from its cache")
    return Rdd(
        node.id,
        node.site,
        node.count,
        [parent.id for parent in recipe.parents[:_MOST_RDDS]],
        [stage.id for stage in recipe.stages],
        isinstance(recipe, Shuffled),
        "" if cache is None else "cached",
    )


def _mishap(attempt: Attempt) -> str | None:
    match attempt.outcome:
        case Lost(cause):
            return f"lost worker {attempt.launch.worker} ({shown(cause)})"
        case Missing():
            return "found some of its input missing"
        case Failure():
            return "raised an error"
    return None
