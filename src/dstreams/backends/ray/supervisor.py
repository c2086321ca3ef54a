"""The actor. It runs a worker process, and connects that worker to the other nodes.

Tasks stay out of the actor's own process. So they never hold up its answers to other nodes, a
crash loses no block, and their memory limit is not spent on Ray.
"""

import contextlib
import glob
import os
import pickle
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ray

from dstreams.backends import scratch
from dstreams.backends.ray.peers import Peers
from dstreams.backends.ray.shipping import Bundle
from dstreams.backends.worker_handle import SECONDS_TO_EXIT, WorkerHandle, worker_environment
from dstreams.engine.cluster import Probe, StoredFolder
from dstreams.engine.driver import Lost
from dstreams.engine.task import WorkerSettings
from dstreams.engine.worker import Message
from dstreams.storage.leases import remove
from dstreams.storage.pickles import PROTOCOL
from dstreams.storage.remote_files import Address, DurableStore, Fetched, serve


class WorkerUpdate(NamedTuple):
    """What has changed since a worker's last task."""

    import_path: list[str]
    folder: str
    bundles: list[Bundle]
    # The names of workers that are gone.
    departed: list[str]


class Supervisor:
    """Calls come on several threads, but `run` on one at a time."""

    def __init__(
        self, settings: WorkerSettings, variables: Mapping[str, str], timeout: float
    ) -> None:
        # Here too, since they may hold the keys to a store.
        os.environ.update(variables)
        self._settings = settings
        self._environment = worker_environment(1, {})
        self._timeout = timeout
        scratch.hold_with_janitor(settings.scratch)
        self._process = WorkerHandle(settings, self._environment, timeout)
        self._launch = [*sys.path], os.getcwd()
        self._stores: dict[str, DurableStore] = {}
        self._peers = Peers(self._stores)
        self._lock = threading.Lock()
        self._running: str | None = None
        self._unwanted: str | None = None
        self._is_closed = False

    def locate(self) -> tuple[str, str]:
        """The id and the address of its node."""
        address = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        return ray.get_runtime_context().get_node_id(), address

    def stay(self) -> None:
        """Never return, so that the caller hears at once if this actor dies."""
        threading.Event().wait()

    def probe(self, probe: Probe) -> str | None:
        return probe()

    def attach(self, stored: StoredFolder) -> None:
        self._stores[stored.folder] = stored.open_store()

    def run(
        self, name: str, message: bytes, update: WorkerUpdate | None, *bulk: Any
    ) -> bytes | Lost:
        """`bulk` is the id and then the bytes of each blob that has come by the object store."""
        if update:
            self._learn(update)
        if bulk:
            whole = Message(*pickle.loads(message))
            whole.fresh.update(zip(bulk[::2], bulk[1::2], strict=True))
            message = whole.encode()
        with self._lock:
            self._running = name
            if self._unwanted == name:
                self._process.kill()
        self._process.send(message, self._launch)
        while (reply := self._process.receive()) == b"":
            self._answer()
        with self._lock:
            self._running = None
            if reply is not None and self._unwanted != name:
                return reply
            return self._replace_process(name)

    def kill(self, name: str) -> None:
        """This call may overtake that of `run`, or come after the task has ended."""
        with self._lock:
            self._unwanted = name
            if self._running == name:
                self._process.kill()

    def stack(self) -> list[str]:
        return self._process.stack()

    def serve(self, wanted: Sequence[Address]) -> list[Fetched]:
        return list(map(serve, wanted))

    def discard(self, paths: Sequence[str]) -> None:
        for path in paths:
            remove(path)
            if store := self._stores.get(os.path.dirname(path)):
                store.forget(path)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._running:
                self._process.kill()
            else:
                self._process.end(SECONDS_TO_EXIT)

    def _learn(self, update: WorkerUpdate) -> None:
        for bundle in update.bundles:
            bundle.unpack(self._settings.scratch)
        self._peers.give_up_on(update.departed)
        own = [entry for entry in sys.path if entry not in update.import_path]
        folder = update.folder if os.path.isdir(update.folder) else os.getcwd()
        self._launch = [*update.import_path, *own], folder

    def _answer(self) -> None:
        """The task calls a method of `OtherNodes`."""
        connection = self._process.connection
        with contextlib.suppress(EOFError, OSError):  # Its death is noticed next.
            method, argument = pickle.loads(connection.recv_bytes())
            try:
                answer = (self._peers.fetch if method == "fetch" else self._upload)(argument)
            except Exception as error:
                answer = error  # type: ignore[assignment]
            connection.send_bytes(pickle.dumps(answer, PROTOCOL))

    def _replace_process(self, task: str) -> Lost:
        cause = self._process.end(SECONDS_TO_EXIT)
        for folder in (self._settings.scratch, *self._stores):
            self.discard(glob.glob(os.path.join(glob.escape(folder), f"{task}.*")))
        if not self._is_closed:
            self._process = WorkerHandle(self._settings, self._environment, self._timeout)
        return Lost(cause)

    def _upload(self, path: str) -> bool:
        if store := self._stores.get(os.path.dirname(path)):
            store.upload(path)
        return store is not None
