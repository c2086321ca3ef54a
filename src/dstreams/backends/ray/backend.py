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
from dstreams.backends.ray.pool import ActorPool, WorkerActor
from dstreams.backends.ray.session import connected
from dstreams.backends.ray.shipping import CodeShipper
from dstreams.backends.ray.supervisor import WorkerUpdate
from dstreams.backends.stacks import SECONDS_TO_ANSWER
from dstreams.backends.worker_handle import WorkerLaunch
from dstreams.engine.cluster import Requirement
from dstreams.engine.driver import Event, Lost, Member
from dstreams.engine.task import WorkerSettings
from dstreams.engine.worker import Message
from dstreams.errors import ClusterError
from dstreams.storage.remote_files import Address, Fetched

# A larger blob is put in the object store, from which each node gets it once.
_BULK_BYTES = 16 << 10
_SECONDS_BETWEEN_ROUNDS = 0.25


@dataclass
class _Channel:
    """What one worker has been told."""

    handle: WorkerActor
    task: str = ""
    launch: WorkerLaunch | None = None
    bundles: int = 0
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
        self._joining: dict[int, WorkerActor] = {}
        self._channels: dict[int, _Channel] = {}
        self._bulk: dict[int, Any] = {}
        self._shipper = CodeShipper(settings.scratch)
        self._peers = Peers({})
        self._stopping = threading.Event()
        self.initial_workers: dict[int, Member] = {}
        started: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._run_pool,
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

    @property
    def other_nodes(self) -> "RayBackend":
        return self

    def send(self, worker: int, message: Message) -> None:
        channel = self._channels[worker]
        channel.task = message.identity[0]
        for id in message.stale:
            self._bulk.pop(id, None)
        bulk: list[Any] = []
        for id in [id for id, data in message.fresh.items() if len(data) > _BULK_BYTES]:
            data = message.fresh.pop(id)
            if id not in self._bulk:
                self._bulk[id] = ray.put(data)
            bulk += id, self._bulk[id]
        call = channel.handle.actor.run.remote(
            channel.task, message.encode(), self._update_for(channel), *bulk
        )
        call.future().add_done_callback(partial(self._hear, channel.handle))

    def kill(self, worker: int) -> None:
        channel = self._channels[worker]
        channel.handle.actor.kill.remote(channel.task).future()

    def stack(self, worker: int) -> list[str]:
        frames: list[str] = []
        if channel := self._channels.get(worker):
            with contextlib.suppress(RayError, TimeoutError):
                frames = channel.handle.actor.stack.remote().future().result(3 * SECONDS_TO_ANSWER)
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
        worker, change = event
        if isinstance(change, Member):
            self._channels[worker] = _Channel(self._joining.pop(worker))
        elif worker not in self._channels:
            return None
        elif isinstance(change, Lost) and change.is_gone:
            handle = self._channels.pop(worker).handle
            self._peers.give_up_on([handle.name])
            # It may only be out of reach, and must not go on with work that another now gets.
            ray.kill(handle.actor)
        return event

    def wake(self) -> None:
        self._events.put(None)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        os.close(self._scratch_lock)

    def ship(self, path: str) -> None:
        self._shipper.add(path)

    def check(self, requirement: Requirement) -> None:
        self._pool.check(requirement)

    def requiring(self, requirement: Requirement) -> contextlib.AbstractContextManager[None]:
        return self._pool.requiring(requirement)

    def fetch(self, wanted: Sequence[Address]) -> list[Fetched]:
        return self._peers.fetch(wanted)

    def upload(self, path: str) -> bool:
        """The driver's own files are kept by its checkpoint."""
        return False

    def discard(self, path: str) -> None:
        self._pool.files_to_delete.append(path)

    def _run_pool(
        self, variables: Mapping[str, str], size: int | None, started: Future[None]
    ) -> None:
        """In a thread of its own, where Ray also leaves the program's signal handlers alone."""
        try:
            with connected(self.settings.scratch) as restored:
                variables = {**restored, **variables}
                self._pool = ActorPool(self.settings, variables, size, self._timeout, self._report)
                try:
                    self._pool.gather(self._stopping)
                    started.set_result(None)
                    while not self._stopping.wait(_SECONDS_BETWEEN_ROUNDS):
                        self._pool.reconcile()
                finally:
                    self._pool.shutdown()
        except Exception as error:
            if started.done():
                self._events.put(ClusterError(f"The Ray cluster is lost: {error}"))
            else:
                started.set_exception(error)

    def _report(self, event: Event) -> None:
        if isinstance(event[1], Member):
            self._joining[event[0]] = self._pool.members[event[0]]
        self._events.put(event)

    def _hear(self, handle: WorkerActor, call: Future[bytes | Lost]) -> None:
        if error := call.exception():
            self._pool.dismiss(handle, error)
        else:
            self._events.put((handle.number, call.result()))

    def _update_for(self, channel: _Channel) -> WorkerUpdate | None:
        if channel.handle.node == self._pool.drivers_node:
            path, bundles = [*sys.path], []
        else:
            path = self._shipper.import_path()
            bundles = self._shipper.since(channel.bundles)
        launch, departed = (path, os.getcwd()), self._pool.departed[channel.departed :]
        if launch == channel.launch and not (bundles or departed):
            return None
        channel.launch = launch
        channel.bundles += len(bundles)
        channel.departed += len(departed)
        return WorkerUpdate(*launch, bundles, departed)
