"""Connects the scheduler to a backend. One thread handles every event, in order."""

import glob
import itertools
import os
import pickle
import queue
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from dstreams.engine.closures import Outbox, Packer
from dstreams.engine.failures import Failure
from dstreams.engine.lineage import Stage
from dstreams.engine.scheduler import Accumulate, Command, Finish, Job, Kill, Launch, Scheduler
from dstreams.engine.task import Settings, rejects_in_use
from dstreams.engine.worker import Missing, Reply, Work
from dstreams.errors import JobError
from dstreams.storage.leases import lease, remove
from dstreams.storage.pickles import PROTOCOL

# A timeout that never comes. Once Polars is imported, Ctrl-C ends only a wait that has a timeout,
# since its handler has the system restart the others.
INTERRUPTIBLY = 1e9


class Lost(NamedTuple):
    cause: str


class Attempt(NamedTuple):
    """A task that has ended."""

    launch: Launch
    outcome: Reply | Lost
    seconds: float


class Backend(Protocol):
    """Where tasks run. Only `wake` is called from more than one thread."""

    workers: int
    settings: Settings

    def send(self, worker: int, message: bytes) -> None:
        """Give a message to an idle worker's `Worker.handle`. A lost worker is replaced first."""

    def kill(self, worker: int) -> None:
        """Stop a worker's task if that is possible. `receive` reports the outcome."""

    def receive(self) -> tuple[int, bytes | Lost] | None:
        """Wait for one worker's reply or loss. Return None after `wake`."""

    def wake(self) -> None: ...

    def close(self) -> None: ...


class Driver:
    def __init__(
        self, backend: Backend, max_attempts: int, accumulate: Callable[[bytes], None], lift: str
    ) -> None:
        self.packer = Packer(script_is_shared=not backend.settings.own_process)
        # Called in the driver's thread, before the scheduler hears of the attempt.
        self.watchers: list[Callable[[Attempt], None]] = []
        self._backend = backend
        self._launched: dict[int, tuple[Launch, float]] = {}
        self._accumulate = accumulate
        self._lift = lift
        self._scheduler = Scheduler(backend.workers, max_attempts)
        self._outboxes = [Outbox() for _ in range(backend.workers)]
        self._names = (
            f"{token}-{n}" for token in [secrets.token_hex(4)] for n in itertools.count()
        )
        self._file_patterns: dict[int, list[str]] = {}
        self._requests: deque[Callable[[], list[Command]]] = deque()
        self._outcomes: dict[Job, queue.SimpleQueue[BaseException | None]] = {}
        self._updates: deque[bytes] = deque()
        self._updates_lock = threading.Lock()
        self._lock = threading.RLock()
        self._end: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, name="dstreams-driver", daemon=True)
        self._thread.start()

    def complete(self, stages: Sequence[Stage], properties: Mapping[str, str] = {}) -> None:
        """Compute what the stages lack, and raise what their tasks raise. Any thread may call."""
        job = Job(stages, dict(properties), rejects_in_use.get())
        outcome: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        try:
            with self._lock:
                if self._end:
                    raise JobError("The SparkContext is stopped. Create a new one.")
                self._outcomes[job] = outcome
                self._request(lambda: self._scheduler.submit(job))
            error = outcome.get(timeout=INTERRUPTIBLY)
        except BaseException:
            self._request(lambda: self._scheduler.cancel(job, JobError("The job was interrupted.")))
            raise
        with self._updates_lock:
            while self._updates:
                self._accumulate(self._updates.popleft())
        if error:
            raise error

    def cancel(self, matches: Callable[[Mapping[str, str]], bool]) -> None:
        """Fail the running jobs whose properties match, and kill their tasks."""
        with self._lock:
            for job in [job for job in list(self._outcomes) if matches(job.properties)]:
                error = JobError("The job was cancelled.")
                self._request(partial(self._scheduler.cancel, job, error))

    def stop(self) -> None:
        with self._lock:
            self._end = self._end or JobError("The SparkContext was stopped during the job.")
            self._backend.wake()
        # A task of the inline backend cannot be interrupted, and may never end.
        self._thread.join(timeout=10)

    def _request(self, request: Callable[[], list[Command]]) -> None:
        with self._lock:
            if not self._end:
                self._requests.append(request)
                self._backend.wake()

    def _serve(self) -> None:
        try:
            while not self._end:
                self._handle_events()
        except BaseException as error:
            self._end = error
        finally:
            self._backend.close()
            with self._lock:
                while self._outcomes:
                    self._outcomes.popitem()[1].put(self._end)

    def _handle_events(self) -> None:
        if event := self._backend.receive():
            self._carry_out(self._interpret(*event))
        while self._requests:
            self._carry_out(self._requests.popleft()())

    def _interpret(self, worker: int, event: bytes | Lost) -> list[Command]:
        patterns = self._file_patterns.pop(worker, [])
        reply: Reply | Lost = event if isinstance(event, Lost) else pickle.loads(event)
        if launched := self._launched.pop(worker, None):
            for watcher in self.watchers:
                watcher(Attempt(launched[0], reply, time.perf_counter() - launched[1]))
        if isinstance(reply, Lost):
            self._outboxes[worker] = Outbox()
            for path in itertools.chain.from_iterable(map(glob.glob, patterns)):
                remove(path)
            return self._scheduler.worker_lost(worker, reply.cause)
        if isinstance(reply, Failure):
            return self._scheduler.task_failed(worker, reply.exception())
        if isinstance(reply, Missing):
            return self._scheduler.blocks_missing(worker, reply.paths)
        # Leased here, so that the files go if the scheduler has no use for them.
        _leases = [lease(path) for w in (reply.written, *reply.cached.values()) for path in w.files]
        return self._scheduler.task_done(worker, *reply)

    def _carry_out(self, commands: list[Command]) -> None:
        for command in commands:
            match command:
                case Launch():
                    self._launch(command)
                case Kill(worker):
                    self._backend.kill(worker)
                case Accumulate(updates):
                    self._updates.append(updates)
                case Finish(job, error):
                    self._outcomes.pop(job).put(error)

    def _launch(self, launch: Launch) -> None:
        stage, name = launch.stage, next(self._names)
        folders = filter(None, [self._backend.settings.scratch, stage.folder])
        self._file_patterns[launch.worker] = [
            os.path.join(glob.escape(folder), f"{name}.*") for folder in folders
        ]
        attempt = stage.failures[launch.index]
        identity = (name, stage.id, launch.index, stage.partitions, attempt, stage.properties)
        work = Work(
            launch.program.instructions,
            stage.sink,
            self.packer.script_classes,
            stage.rejects is not None,
            self._lift,
        )
        message = (identity, *self._outboxes[launch.worker].wrap(work))
        self._launched[launch.worker] = launch, time.perf_counter()
        self._backend.send(launch.worker, pickle.dumps(message, PROTOCOL))
