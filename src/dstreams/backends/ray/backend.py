"""Carries the driver's messages to the actors, and their replies back."""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError

from dstreams.backends import scratch
from dstreams.backends.ray.peers import Peers
from dstreams.backends.ray.pool import Crew, Hand
from dstreams.backends.ray.session import connected
from dstreams.backends.ray.shipping import Parcels
from dstreams.backends.ray.supervisor import News
from dstreams.backends.stacks import SECONDS_TO_ANSWER
from dstreams.backends.worker_handle import WorkerLaunch
from dstreams.engine.cluster import Requirement
from dstreams.engine.driver import Event, Lost, Member
from dstreams.engine.task import WorkerSettings
from dstreams.engine.worker import Message
from dstreams.errors import ClusterError
from dstreams.storage import remote_files as remote_files
from dstreams.storage.remote_files import Address, Fetched

# A larger blob is put in the object store, from which each node gets it once.
_BULK_BYTES = 16 << 10
_SECONDS_BETWEEN_ROUNDS = 0.25


@dataclass
class _Line:
    """What one worker has been told."""

    hand: Hand
    task: str = ""
    surroundings: WorkerLaunch | None = None
    parcels: int = 0
    departed: int = 0


class RayBackend:
    """A `Backend`, a `Cluster`, and the driver's `OtherNodes`."""

    def __init__(
        self,
        settings: WorkerSettings,
        variables: Mapping[str, str],
        size: int | None,
        timeout: float,
    ) -> None:
        self.settings = settings
        self._timeout = timeout
        self._scratch_lock = scratch.hold_with_janitor(settings.scratch, is_new=True)
        self._events: queue.SimpleQueue[Event | Exception | None] = queue.SimpleQueue()
        self._hands: dict[int, Hand] = {}
        self._lines: dict[int, _Line] = {}
        self._bulk: dict[int, Any] = {}
        self._parcels = Parcels(settings.scratch)
        self._peers = Peers()
        self._stopping = threading.Event()
        self.initial_workers: dict[int, Member] = {}
        started: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._keep_crew,
            args=(variables, size, started),
            name="dstreams-ray",
            daemon=True,
        )
        self._thread.start()
        try:
            started.result()
            while not self._events.empty():
                match self.receive():
                    case worker, Member() as member:
                        self.initial_workers[worker] = member
                    case worker, _:
                        del self.initial_workers[worker]
        except BaseException:
            self.close()
            raise
        remote_files.other_nodes = self

    def send(self, worker: int, message: Message) -> None:
        line = self._lines[worker]
        line.task = message.identity[0]
        for id in message.stale:
            self._bulk.pop(id, None)
        bulk: list[Any] = []
        for id in [id for id, data in message.fresh.items() if len(data) > _BULK_BYTES]:
            data = message.fresh.pop(id)
            if id not in self._bulk:
                self._bulk[id] = ray.put(data)
            bulk += id, self._bulk[id]
        call = line.hand.actor.run.remote(line.task, message.encode(), self._news(line), *bulk)
        call.future().add_done_callback(partial(self._hear, line.hand))

    def kill(self, worker: int) -> None:
        line = self._lines[worker]
        line.hand.actor.kill.remote(line.task).future()

    def stack(self, worker: int) -> list[str]:
        frames: list[str] = []
        if line := self._lines.get(worker):
            with contextlib.suppress(RayError, TimeoutError):
                frames = line.hand.actor.stack.remote().future().result(3 * SECONDS_TO_ANSWER)
        return frames

    def receive(self) -> Event | None:
        try:
            event = self._events.get(timeout=_SECONDS_BETWEEN_ROUNDS)
        except queue.Empty:
            return None
        if isinstance(event, Exception):
            raise event
        if event is None:
            return None
        worker, news = event
        if isinstance(news, Member):
            self._lines[worker] = _Line(self._hands.pop(worker))
        elif worker not in self._lines:
            return None
        elif isinstance(news, Lost) and news.is_gone:
            hand = self._lines.pop(worker).hand
            self._peers.give_up_on([hand.name])
            # It may only be out of reach, and must not go on with work that another now gets.
            ray.kill(hand.actor)
        return event

    def wake(self) -> None:
        self._events.put(None)

    def close(self) -> None:
        remote_files.other_nodes = None
        self._stopping.set()
        self._thread.join()
        os.close(self._scratch_lock)

    def ship(self, path: str) -> None:
        self._parcels.add(path)

    def check(self, need: Requirement) -> None:
        self._crew.check(need)

    def requiring(self, need: Requirement) -> contextlib.AbstractContextManager[None]:
        return self._crew.requiring(need)

    def fetch(self, wanted: Sequence[Address]) -> list[Fetched]:
        return self._peers.fetch(wanted)

    def deposit(self, path: str) -> bool:
        """The driver's own files are kept by its checkpoint."""
        return False

    def discard(self, path: str) -> None:
        self._crew.litter.append(path)

    def _keep_crew(
        self, variables: Mapping[str, str], size: int | None, started: Future[None]
    ) -> None:
        """In a thread of its own, where Ray also leaves the program's signal handlers alone."""
        try:
            with connected(self.settings.scratch) as restored:
                variables = {**restored, **variables}
                self._crew = Crew(self.settings, variables, size, self._timeout, self._report)
                try:
                    self._crew.gather(self._stopping)
                    started.set_result(None)
                    while not self._stopping.wait(_SECONDS_BETWEEN_ROUNDS):
                        self._crew.tend()
                finally:
                    self._crew.disband()
        except Exception as error:
            if started.done():
                self._events.put(ClusterError(f"The Ray cluster is lost: {error}"))
            else:
                started.set_exception(error)

    def _report(self, event: Event) -> None:
        if isinstance(event[1], Member):
            self._hands[event[0]] = self._crew.members[event[0]]
        self._events.put(event)

    def _hear(self, hand: Hand, call: Future[bytes | Lost]) -> None:
        if error := call.exception():
            self._crew.dismiss(hand, error)
        else:
            self._events.put((hand.number, call.result()))

    def _news(self, line: _Line) -> News | None:
        if line.hand.node == self._crew.drivers_node:
            path, parcels = [*sys.path], []
        else:
            path = self._parcels.import_path()
            parcels = self._parcels.since(line.parcels)
        surroundings, departed = (path, os.getcwd()), self._crew.departed[line.departed :]
        if surroundings == line.surroundings and not (parcels or departed):
            return None
        line.surroundings = surroundings
        line.parcels += len(parcels)
        line.departed += len(departed)
        return News(*surroundings, parcels, departed)
