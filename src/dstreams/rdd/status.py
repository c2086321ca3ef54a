"""The progress of running and recent jobs."""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn

from dstreams.engine.lineage import Stage
from dstreams.rdd.jvm_only import unsupported

_JOBS_KEPT = 1000


class SparkJobInfo(NamedTuple):
    jobId: int
    stageIds: list[int]
    # RUNNING, SUCCEEDED or FAILED.
    status: str


class SparkStageInfo(NamedTuple):
    stageId: int
    currentAttemptId: int
    name: str
    numTasks: int
    # An upper bound: the stage may be sharing the workers with others.
    numActiveTasks: int
    numCompletedTasks: int
    numFailedTasks: int


class _Job(NamedTuple):
    group: str | None
    status: str
    # Figures replace the stages when the job ends, so that their data can go.
    stages: dict[int, Stage] | dict[int, SparkStageInfo]


class StatusTracker:
    """Made by `SparkContext.statusTracker`."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._ids = itertools.count()
        self._jobs: dict[int, _Job] = {}
        self._ended: deque[int] = deque()

    def getJobIdsForGroup(self, jobGroup: str | None = None) -> list[int]:
        return [id for id, job in self._jobs.copy().items() if job.group == jobGroup]

    def getActiveJobsIds(self) -> list[int]:
        return [id for id, job in self._jobs.copy().items() if job.status == "RUNNING"]

    def getActiveStageIds(self) -> list[int]:
        stages = (s for job in self._jobs.copy().values() for s in job.stages.values())
        return sorted({s.id for s in stages if isinstance(s, Stage) and _is_active(s)})

    def getJobInfo(self, jobId: int) -> SparkJobInfo | None:
        job = self._jobs.get(jobId)
        return SparkJobInfo(jobId, sorted(job.stages), job.status) if job else None

    def getStageInfo(self, stageId: int) -> SparkStageInfo | None:
        for job in reversed(self._jobs.copy().values()):
            if isinstance(stage := job.stages.get(stageId), Stage):
                return _figures(stage, self._workers if _is_active(stage) else 0)
            if stage:
                return stage
        return None

    def getExecutorInfos(self) -> NoReturn:
        raise unsupported("getExecutorInfos", "The dashboard lists the workers.")

    @contextlib.contextmanager
    def tracking(self, wanted: Sequence[Stage], group: str | None) -> Iterator[None]:
        stages: dict[int, Stage] = {}
        pending = list(wanted)
        while pending:
            if (stage := pending.pop()).id not in stages:
                stages[stage.id] = stage
                pending += stage.prerequisites()
        id, status = next(self._ids), "FAILED"
        self._jobs[id] = _Job(group, "RUNNING", stages)
        try:
            yield
            status = "SUCCEEDED"
        finally:
            self._jobs[id] = _Job(group, status, {s.id: _figures(s, 0) for s in stages.values()})
            self._ended.append(id)
            if len(self._ended) > _JOBS_KEPT:
                del self._jobs[self._ended.popleft()]


def _is_active(stage: Stage) -> bool:
    return not stage.is_complete and next(stage.prerequisites(), None) is None


def _figures(stage: Stage, workers: int) -> SparkStageInfo:
    done, failed = len(stage.values), sum(stage.failures.copy().values())
    active = min(workers, stage.count - done)
    return SparkStageInfo(
        stage.id, stage.generation, str(stage.site), stage.count, active, done, failed
    )
