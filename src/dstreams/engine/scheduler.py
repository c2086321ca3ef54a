"""Decides which task runs where, and what a failure costs. It does no I/O.

Each public method takes an event and returns the commands that follow from it.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dstreams.engine.lineage import Outputs, Stage
from dstreams.engine.program import Program, plan_task
from dstreams.engine.task import RejectsByStep, Written
from dstreams.errors import DamagedDataError, JobError


@dataclass(eq=False)
class Job:
    """A request to complete some stages."""

    stages: Sequence[Stage]
    # Labels of the caller's, which its tasks can read and by which it can be cancelled.
    properties: Mapping[str, str] = field(default_factory=dict)
    # Where its tasks leave the records that functions fail on, if that is not to fail the job.
    rejects: RejectsByStep | None = None
    # The stages and caches that its tasks have written.
    made: set[Outputs] = field(default_factory=set)


@dataclass
class Launch:
    worker: int
    stage: Stage
    index: int
    program: Program


@dataclass
class Kill:
    worker: int


@dataclass
class Finish:
    job: Job
    error: BaseException | None = None


@dataclass
class Accumulate:
    updates: bytes


Command = Launch | Kill | Finish | Accumulate
_Slot = tuple[Stage, int]


class Scheduler:
    def __init__(self, workers: int, max_attempts: int) -> None:
        self._workers = workers
        self._max_attempts = max_attempts
        self._jobs: list[Job] = []
        self._running: dict[int, Launch] = {}
        self._commands: list[Command] = []
        self._forget_plan()

    def submit(self, job: Job) -> list[Command]:
        self._jobs.append(job)
        self._plan(job)
        return self._advance()

    def cancel(self, job: Job, error: BaseException) -> list[Command]:
        if job in self._jobs:
            self._end(job, error)
            self._replan()
            unwanted = [w for w, task in self._running.items() if task.stage not in self._blockers]
            self._commands += map(Kill, unwanted)
        return self._advance()

    def task_done(
        self,
        worker: int,
        written: Written,
        cached: dict[tuple[int, int], Written],
        updates: bytes | None,
        rejects: RejectsByStep | None = None,
    ) -> list[Command]:
        task = self._running.pop(worker)
        stage, touched = task.stage, task.program.touched
        if any(outputs.generation != seen for outputs, seen in touched.items()):
            # Its input has been replaced since, so its output would not fit with the others.
            self._replan()
            return self._advance()
        for slot, partition in cached.items():
            sources = {o: generation for o, generation in touched.items() if o is not stage}
            task.program.fills[slot].put(slot[1], partition, sources)
        stage.put(task.index, written, touched)
        if job := self._askers.get(stage):
            job.made.update([stage], task.program.fills.values())
        if updates and task.index not in stage.accumulated:
            stage.accumulated.add(task.index)
            self._commands.append(Accumulate(updates))
        if rejects and stage.rejects is not None:
            for step, found in rejects.items():
                # Each output computes a partition again, and `take` only the start of it.
                kept = stage.rejects.setdefault(step, found)
                if (found.seen, len(found.letters)) >= (kept.seen, len(kept.letters)):
                    stage.rejects[step] = found
        if stage.is_complete:
            self._completed(stage)
        return self._advance()

    def task_failed(self, worker: int, error: BaseException) -> list[Command]:
        """The user's code raised. Running it again would only repeat its side effects."""
        self._fail(self._running.pop(worker).stage, error)
        return self._advance()

    def blocks_missing(self, worker: int, paths: set[str]) -> list[Command]:
        task = self._running.pop(worker)
        inputs = [outputs for outputs in task.program.touched if outputs is not task.stage]
        losses = {(task.index, one.id, index) for one in inputs for index in one.lose(paths)}
        self._discard_outdated()
        was_known = any(
            one.generation != task.program.touched[one] or not one.is_complete for one in inputs
        )
        # Finding other inputs missing is progress. Only losing the same one again is a failure.
        if task.stage.losses.isdisjoint(losses) if losses else was_known and not task.program.fills:
            task.stage.losses |= losses
            self._replan()
            return self._advance()
        self._retry(
            task,
            f"its input keeps disappearing ({min(paths)}). Keep other programs from cleaning "
            "that folder, or choose another with spark.local.dir.",
        )
        return self._advance()

    def worker_lost(self, worker: int, cause: str) -> list[Command]:
        if task := self._running.pop(worker, None):
            self._retry(
                task,
                f"it keeps killing its worker ({cause}). Look for a crash in native code, a call "
                "that exits the process, or a partition too big for memory.",
            )
        return self._advance()

    def _discard_outdated(self) -> None:
        """A replay may differ, so a job also redoes what it has made from the lost outputs."""
        made = [outputs for job in self._jobs for outputs in job.made]
        unsealed = [one for one in made if not isinstance(one, Stage) or one.node]
        while outdated := [outputs for outputs in unsealed if outputs.is_outdated]:
            for outputs in outdated:
                outputs.discard()

    def _retry(self, task: Launch, complaint: str) -> None:
        stage = task.stage
        if stage in self._blockers:
            stage.failures[task.index] += 1
        if stage.failures[task.index] < self._max_attempts:
            self._replan()
            return
        subject = f"Partition {task.index} of {stage.site}"
        self._fail(stage, JobError(f"{subject} failed {self._max_attempts} times: {complaint}"))

    def _fail(self, stage: Stage, error: BaseException) -> None:
        stage.failures.clear()
        doomed = {stage}
        pending = [stage]
        while pending:
            fresh = set(self._dependents.get(pending.pop(), ())) - doomed
            doomed |= fresh
            pending += fresh
        for job in [job for job in self._jobs if not doomed.isdisjoint(job.stages)]:
            self._end(job, error)
        self._replan()

    def _end(self, job: Job, error: BaseException | None) -> None:
        self._jobs.remove(job)
        self._commands.append(Finish(job, error))

    def _forget_plan(self) -> None:
        # Every incomplete stage that a job needs, with the stages that it still waits for.
        self._blockers: dict[Stage, set[Stage]] = {}
        self._dependents: defaultdict[Stage, list[Stage]] = defaultdict(list)
        self._askers: dict[Stage, Job] = {}
        self._ready: deque[_Slot] = deque()
        # Tasks that wait for one worker: their home, or the one that is filling their cache.
        self._parked: defaultdict[int, deque[_Slot]] = defaultdict(deque)

    def _replan(self) -> None:
        self._forget_plan()
        for job in self._jobs:
            self._plan(job)

    def _plan(self, job: Job) -> None:
        pending = deque(job.stages)
        while pending:
            stage = pending.popleft()
            if stage in self._blockers or stage.is_complete:
                continue
            self._askers[stage] = job
            stage.properties, stage.rejects = job.properties, job.rejects
            blockers = dict.fromkeys(stage.prerequisites())
            self._blockers[stage] = set(blockers)
            for blocker in blockers:
                self._dependents[blocker].append(stage)
            pending += blockers
            if not blockers:
                self._enqueue(stage)

    def _enqueue(self, stage: Stage) -> None:
        running = {task.index for task in self._running.values() if task.stage is stage}
        self._ready += ((stage, index) for index in stage.missing() if index not in running)

    def _completed(self, stage: Stage) -> None:
        stage.failures.clear()
        stage.losses.clear()
        stage.rejects = None
        if stage.seal_when_complete:
            stage.seal()
        self._blockers.pop(stage, None)
        self._askers.pop(stage, None)
        for dependent in self._dependents.pop(stage, ()):
            if blockers := self._blockers.get(dependent):
                blockers.discard(stage)
                if not blockers:
                    self._enqueue(dependent)

    def _advance(self) -> list[Command]:
        while idle := [w for w in range(self._workers) if w not in self._running]:
            queue = next(filter(None, map(self._parked.get, idle)), self._ready)
            if not queue:
                break
            self._place(*queue.popleft(), idle)
        for job in [job for job in self._jobs if all(stage.is_complete for stage in job.stages)]:
            self._end(job, None)
        commands, self._commands = self._commands, []
        return commands

    def _place(self, stage: Stage, index: int, idle: list[int]) -> None:
        if stage.node is None:
            message = f"Stored data of {stage.site} is missing or damaged, and has no lineage."
            self._fail(
                stage, DamagedDataError(f"{message} Leave its files alone while it is used.")
            )
            return
        program = plan_task(stage.node, index)
        if program is None or self._discard_stale([stage, *program.touched]):
            self._replan()
            return
        program.touched[stage] = stage.generation
        favourite = (program.favourite or 0) % self._workers
        worker = favourite if favourite in idle else idle[0]
        worker = worker if program.home is None else program.home % self._workers
        for other in self._running.values():
            if not program.fills.keys().isdisjoint(other.program.fills):
                worker = other.worker
        if worker in self._running:
            self._parked[worker].append((stage, index))
        else:
            self._running[worker] = Launch(worker, stage, index, program)
            self._commands.append(self._running[worker])

    @staticmethod
    def _discard_stale(touched: list[Outputs]) -> bool:
        stale = [outputs for outputs in touched if outputs.is_stale]
        for outputs in stale:
            outputs.discard()
        return bool(stale)
