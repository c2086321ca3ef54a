"""Keeps one actor for each CPU of the cluster, and admits those whose node can serve the job."""

import contextlib
import itertools
import logging
import secrets
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from dstreams.backends.ray.peers import author_of
from dstreams.backends.ray.supervisor import Supervisor
from dstreams.backends.worker_handle import SECONDS_TO_EXIT
from dstreams.engine.cluster import Requirement, StoredFolder
from dstreams.engine.driver import Event, Lost, Member
from dstreams.engine.task import WorkerSettings
from dstreams.errors import ClusterError

# At the start: how long to wait for more workers after the last, and before saying that none is.
_SECONDS_TO_GATHER = 5.0
_SECONDS_TO_RETRY = 10.0
# A probe may hang on a dead mount.
_SECONDS_TO_PROBE = 120.0
# One for the task, one for `stay`, and the rest to answer the driver and other nodes.
_THREADS = 8
# An actor may also be silent because its node or the network is busy, so it is given longer.
_TIMEOUTS_OF_SILENCE = 2
_CALLS_PER_TIMEOUT = 10

_log = logging.getLogger("dstreams")


@dataclass(eq=False)
class WorkerActor:
    number: int
    name: str
    actor: Any
    located: Future[tuple[str, str]]
    # When to try to admit it.
    due: float = 0.0
    # The last call that asked whether it is alive, and how often that was found unanswered.
    ping: Future[Any] | None = None
    silences: int = 0

    @property
    def node(self) -> str:
        return self.located.result()[0]

    @property
    def node_label(self) -> str:
        node, address = self.located.result()
        return f"{address} ({node[:8]})"


class ActorPool:
    def __init__(
        self,
        settings: WorkerSettings,
        variables: Mapping[str, str],
        size: int | None,
        timeout: float,
        report: Callable[[Event], None],
    ) -> None:
        """Without a `size` it follows the cluster's. `report` hears who joins and who is lost."""
        self.drivers_node: str = ray.get_runtime_context().get_node_id()
        self.members: dict[int, WorkerActor] = {}
        # The names of former members.
        self.departed: list[str] = []
        self.files_to_delete: deque[str] = deque()
        self._arguments = settings, dict(variables), timeout
        self._timeout = timeout
        self._stopped = threading.Event()
        self._size = size
        self._report = report
        self._actors = ray.remote(  # type: ignore[call-overload]
            num_cpus=1,
            max_concurrency=_THREADS,
            scheduling_strategy="SPREAD",
            enable_task_events=False,
        )(Supervisor)
        self._first_name = secrets.randbits(32)
        self._numbers = itertools.count()
        self._candidates: list[WorkerActor] = []
        self._nodes_by_name: dict[str, str] = {}
        self._requirements: list[Requirement] = []
        self._admission = threading.Lock()
        self._complaints: set[str] = set()
        self._next_start = 0.0
        # In a thread of its own, since the others may be waiting for the silent actor.
        self._pinger = threading.Thread(target=self._ping_actors, name="dstreams-ping", daemon=True)
        self._pinger.start()

    def gather(self, stopping: threading.Event) -> None:
        """Wait for the first workers, and for the rest while they keep coming."""
        last_joined = time.monotonic()
        while not stopping.wait(0.02):
            count = len(self.members)
            self.reconcile(is_strict=True)
            last_joined = time.monotonic() if len(self.members) > count else last_joined
            is_quiet = time.monotonic() - last_joined > _SECONDS_TO_GATHER
            if self.members and (is_quiet or len(self.members) >= _cpus() or not self._candidates):
                return
            if is_quiet:
                self._complain("No CPU of the Ray cluster is free. Waiting for one.")

    def reconcile(self, is_strict: bool = False) -> None:
        """Call every so often, from one thread. If strict, raise when a worker fails to start."""
        now = time.monotonic()
        for handle in [h for h in self._candidates if h.located.done() and h.due <= now]:
            if (error := handle.located.exception()) is None:
                self._admit(handle)
                continue
            self._candidates.remove(handle)
            if isinstance(error, RayActorError) and not error.actor_init_failed:
                continue  # Its node was lost.
            self._next_start = now + _SECONDS_TO_RETRY
            problem = (
                "A worker cannot start. Install the same dstreams and Python on every node, and "
                f"choose a spark.local.dir that each can write to. Ray says: {error}"
            )
            if is_strict:
                raise ClusterError(problem)
            self._complain(problem)
        if now >= self._next_start:
            wanted = self._size or max(1, _cpus())
            for _ in range(wanted - len(self.members) - len(self._candidates)):
                self._candidates.append(self._start_actor())
        self._delete_files()

    def dismiss(self, handle: WorkerActor, error: BaseException | None) -> None:
        """Any thread may call, and more than once."""
        if self.members.pop(handle.number, None):
            self.departed.append(handle.name)
            cause = f"its node or its actor was lost: {type(error).__name__}"
            if isinstance(error, RayTaskError):
                cause = f"its actor failed: {error.cause!r}"
            elif isinstance(error, TimeoutError):
                cause = "its actor does not answer"
            rest = f"{len(self.members)} left" if self.members else "The job waits for another"
            _log.warning("A worker on node %s is gone (%s). %s.", handle.node_label, cause, rest)
            self._report((handle.number, Lost(cause, is_gone=True)))

    def check(self, requirement: Requirement) -> None:
        for handle, error in self._probe(requirement, list(self.members.values())).items():
            self.dismiss(handle, error)

    @contextlib.contextmanager
    def requiring(self, requirement: Requirement) -> Iterator[None]:
        with self._admission:
            self.check(requirement)
            self._requirements.append(requirement)
        try:
            yield
        finally:
            with self._admission:
                self._requirements.remove(requirement)

    def shutdown(self) -> None:
        self._stopped.set()
        self._pinger.join()
        handles = [*self.members.values(), *self._candidates]
        self.members.clear()
        started = [handle for handle in handles if handle.located.done()]
        wait([handle.actor.close.remote().future() for handle in started], SECONDS_TO_EXIT + 1)
        for handle in handles:
            ray.kill(handle.actor)

    def _ping_actors(self) -> None:
        """Dismiss frozen actors. Ray watches only their nodes."""
        # Counted in calls, so that time in which the driver itself stood still does not count.
        while not self._stopped.wait(self._timeout / _CALLS_PER_TIMEOUT):
            for handle in list(self.members.values()):
                if handle.ping is None or handle.ping.done():
                    handle.ping, handle.silences = handle.actor.locate.remote().future(), 0
                    continue
                handle.silences += 1
                if handle.silences >= _TIMEOUTS_OF_SILENCE * _CALLS_PER_TIMEOUT:
                    self.dismiss(handle, TimeoutError())

    def _start_actor(self) -> WorkerActor:
        number = next(self._numbers)
        # Eight hex digits as on one machine, by which pruning knows a task's files.
        name = f"{(self._first_name + number) % 2**32:08x}"
        actor = self._actors.options(name=name).remote(*self._arguments)
        return WorkerActor(number, name, actor, actor.locate.remote().future())

    def _probe(
        self, requirement: Requirement, handles: Sequence[WorkerActor]
    ) -> dict[WorkerActor, Exception]:
        """Raise the refusal, or return those that did not answer, which must get no task.

        They may be alive, and one that has not opened its store would upload nothing.
        """
        handles = [
            h for h in handles if requirement.concerns_drivers_node or h.node != self.drivers_node
        ]
        if not handles:
            return {}
        silent: dict[WorkerActor, Exception] = {}
        with requirement.probing() as probe:
            for handle, call in [
                (handle, handle.actor.probe.remote(probe).future()) for handle in handles
            ]:
                try:
                    if problem := call.result(_SECONDS_TO_PROBE):
                        raise requirement.refusal(handle.node_label, problem)
                    if isinstance(requirement, StoredFolder):
                        handle.actor.attach.remote(requirement).future().result(_SECONDS_TO_PROBE)
                except (RayActorError, TimeoutError) as error:
                    silent[handle] = error
        return silent

    def _admit(self, handle: WorkerActor) -> None:
        with self._admission:
            try:
                is_silent = any(
                    self._probe(requirement, [handle]) for requirement in self._requirements
                )
            except (ClusterError, RayError, OSError) as refusal:
                self._complain(f"{refusal} Until then, the job does without that node.")
                handle.due = time.monotonic() + _SECONDS_TO_RETRY
                return
            self._candidates.remove(handle)
            if is_silent:
                ray.kill(handle.actor)
                return
            self._nodes_by_name[handle.name] = handle.node
            self.members[handle.number] = handle
            self._report((handle.number, Member(handle.name, handle.node)))
        watch = handle.actor.stay.remote().future()
        watch.add_done_callback(lambda ended: self.dismiss(handle, ended.exception()))

    def _delete_files(self) -> None:
        by_name = {handle.name: handle for handle in list(self.members.values())}
        by_node = {handle.node: handle for handle in by_name.values()}
        deletions: defaultdict[WorkerActor, list[str]] = defaultdict(list)
        while self.files_to_delete:
            name = author_of(path := self.files_to_delete.popleft())
            if handle := by_name.get(name) or by_node.get(self._nodes_by_name.get(name, "")):
                deletions[handle].append(path)
        for handle, paths in deletions.items():
            handle.actor.discard.remote(paths).future()

    def _complain(self, problem: str) -> None:
        if problem not in self._complaints:
            self._complaints.add(problem)
            _log.warning("%s", problem)


def _cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))
