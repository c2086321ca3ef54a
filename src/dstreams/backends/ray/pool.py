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
from dstreams.engine.cluster import Requirement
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
class Hand:
    number: int
    name: str
    actor: Any
    located: Future[tuple[str, str]]
    # When to try to admit it.
    due: float = 0.0
    # The last call that asked whether it is alive, and how often that was found unanswered.
    roll_call: Future[Any] | None = None
    silences: int = 0

    @property
    def node(self) -> str:
        return self.located.result()[0]

    @property
    def node_label(self) -> str:
        node, address = self.located.result()
        return f"{address} ({node[:8]})"


class Crew:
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
        self.members: dict[int, Hand] = {}
        # The names of former members.
        self.departed: list[str] = []
        # Files to remove from the nodes.
        self.litter: deque[str] = deque()
        self._arguments = settings, dict(variables), timeout
        self._timeout = timeout
        self._disbanded = threading.Event()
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
        self._candidates: list[Hand] = []
        self._nodes_by_name: dict[str, str] = {}
        self._needs: list[Requirement] = []
        self._admission = threading.Lock()
        self._complaints: set[str] = set()
        self._next_hiring = 0.0
        # In a thread of its own, since the others may be waiting for the silent actor.
        self._caller = threading.Thread(target=self._call_roll, name="dstreams-roll", daemon=True)
        self._caller.start()

    def gather(self, stopping: threading.Event) -> None:
        """Wait for the first workers, and for the rest while they keep coming."""
        last_news = time.monotonic()
        while not stopping.wait(0.02):
            count = len(self.members)
            self.tend(is_strict=True)
            last_news = time.monotonic() if len(self.members) > count else last_news
            is_quiet = time.monotonic() - last_news > _SECONDS_TO_GATHER
            if self.members and (is_quiet or len(self.members) >= _cpus() or not self._candidates):
                return
            if is_quiet:
                self._complain("No CPU of the Ray cluster is free. Waiting for one.")

    def tend(self, is_strict: bool = False) -> None:
        """Call every so often, from one thread. If strict, raise when a worker fails to start."""
        now = time.monotonic()
        for hand in [h for h in self._candidates if h.located.done() and h.due <= now]:
            if (error := hand.located.exception()) is None:
                self._admit(hand)
                continue
            self._candidates.remove(hand)
            if isinstance(error, RayActorError) and not error.actor_init_failed:
                continue  # Its node was lost.
            self._next_hiring = now + _SECONDS_TO_RETRY
            problem = (
                "A worker cannot start. Install the same dstreams and Python on every node, and "
                f"choose a spark.local.dir that each can write to. Ray says: {error}"
            )
            if is_strict:
                raise ClusterError(problem)
            self._complain(problem)
        if now >= self._next_hiring:
            wanted = self._size or max(1, _cpus())
            for _ in range(wanted - len(self.members) - len(self._candidates)):
                self._candidates.append(self._hire())
        self._clear_litter()

    def dismiss(self, hand: Hand, error: BaseException | None) -> None:
        """Any thread may call, and more than once."""
        if self.members.pop(hand.number, None):
            self.departed.append(hand.name)
            cause = f"its node or its actor was lost: {type(error).__name__}"
            if isinstance(error, RayTaskError):
                cause = f"its actor failed: {error.cause!r}"
            elif isinstance(error, TimeoutError):
                cause = "its actor does not answer"
            rest = f"{len(self.members)} left" if self.members else "The job waits for another"
            _log.warning("A worker on node %s is gone (%s). %s.", hand.node_label, cause, rest)
            self._report((hand.number, Lost(cause, is_gone=True)))

    def check(self, need: Requirement) -> None:
        for hand, error in self._probe(need, list(self.members.values())).items():
            self.dismiss(hand, error)

    @contextlib.contextmanager
    def requiring(self, need: Requirement) -> Iterator[None]:
        with self._admission:
            self.check(need)
            self._needs.append(need)
        try:
            yield
        finally:
            with self._admission:
                self._needs.remove(need)

    def disband(self) -> None:
        self._disbanded.set()
        self._caller.join()
        hands = [*self.members.values(), *self._candidates]
        self.members.clear()
        started = [hand for hand in hands if hand.located.done()]
        wait([hand.actor.close.remote().future() for hand in started], SECONDS_TO_EXIT + 1)
        for hand in hands:
            ray.kill(hand.actor)

    def _call_roll(self) -> None:
        """Dismiss frozen actors. Ray watches only their nodes."""
        # Counted in calls, so that time in which the driver itself stood still does not count.
        while not self._disbanded.wait(self._timeout / _CALLS_PER_TIMEOUT):
            for hand in list(self.members.values()):
                if hand.roll_call is None or hand.roll_call.done():
                    hand.roll_call, hand.silences = hand.actor.locate.remote().future(), 0
                    continue
                hand.silences += 1
                if hand.silences >= _TIMEOUTS_OF_SILENCE * _CALLS_PER_TIMEOUT:
                    self.dismiss(hand, TimeoutError())

    def _hire(self) -> Hand:
        number = next(self._numbers)
        # Eight hex digits as on one machine, by which pruning knows a task's files.
        name = f"{(self._first_name + number) % 2**32:08x}"
        actor = self._actors.options(name=name).remote(*self._arguments)
        return Hand(number, name, actor, actor.locate.remote().future())

    def _probe(self, need: Requirement, hands: Sequence[Hand]) -> dict[Hand, Exception]:
        """Raise the need's refusal, or return those that did not answer, which must get no task.

        They may be alive, and one whose probe has not opened its vault would upload nothing.
        """
        hands = [h for h in hands if need.concerns_drivers_node or h.node != self.drivers_node]
        if not hands:
            return {}
        silent: dict[Hand, Exception] = {}
        with need.probing() as probe:
            for hand, call in [(hand, hand.actor.probe.remote(probe).future()) for hand in hands]:
                try:
                    if problem := call.result(_SECONDS_TO_PROBE):
                        raise need.refusal(hand.node_label, problem)
                except (RayActorError, TimeoutError) as error:
                    silent[hand] = error
        return silent

    def _admit(self, hand: Hand) -> None:
        with self._admission:
            try:
                is_silent = any(self._probe(need, [hand]) for need in self._needs)
            except (ClusterError, RayError, OSError) as refusal:
                self._complain(f"{refusal} Until then, the job does without that node.")
                hand.due = time.monotonic() + _SECONDS_TO_RETRY
                return
            self._candidates.remove(hand)
            if is_silent:
                ray.kill(hand.actor)
                return
            self._nodes_by_name[hand.name] = hand.node
            self.members[hand.number] = hand
            self._report((hand.number, Member(hand.name, hand.node)))
        watch = hand.actor.stay.remote().future()
        watch.add_done_callback(lambda ended: self.dismiss(hand, ended.exception()))

    def _clear_litter(self) -> None:
        by_name = {hand.name: hand for hand in list(self.members.values())}
        by_node = {hand.node: hand for hand in by_name.values()}
        errands: defaultdict[Hand, list[str]] = defaultdict(list)
        while self.litter:
            name = author_of(path := self.litter.popleft())
            if hand := by_name.get(name) or by_node.get(self._nodes_by_name.get(name, "")):
                errands[hand].append(path)
        for hand, paths in errands.items():
            hand.actor.discard.remote(paths).future()

    def _complain(self, problem: str) -> None:
        if problem not in self._complaints:
            self._complaints.add(problem)
            _log.warning("%s", problem)


def _cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))
