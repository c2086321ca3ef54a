"""The main loop of a worker process."""

import atexit
import contextlib
import ctypes
import fcntl
import gc
import importlib
import os
import pickle
import shutil
import signal
import sys
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from dstreams.backends.stacks import answer_requests
from dstreams.engine.task import WorkerSettings
from dstreams.engine.worker import Worker
from dstreams.storage.remote_files import Address


class _Supervisor:
    """On a cluster, the other nodes are reached through the process that started this one."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def fetch(self, wanted: Sequence[Address]) -> Any:
        return self._call("fetch", wanted)

    def upload(self, path: str) -> Any:
        return self._call("upload", path)

    def discard(self, path: str) -> None:
        """Only the driver leases files."""

    def _call(self, method: str, argument: Any) -> Any:
        with self._lock:
            self._connection.send_bytes(b"")
            self._connection.send((method, argument))
            answer = self._connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve(
    channel: str, lifeline: str, stacks: str, scratch: str, memory_limit: str, is_cluster: str
) -> None:
    for descriptor in (channel, lifeline, stacks):
        os.set_inheritable(int(descriptor), False)
    answer_requests(int(stacks))
    settings = WorkerSettings(scratch, int(memory_limit), True, is_cluster == "True")
    connection = Connection(int(channel))
    nodes = _Supervisor(connection) if settings.is_cluster else None
    watcher = threading.Thread(
        target=_exit_with_driver, args=(int(lifeline), settings), daemon=True
    )
    watcher.start()
    if sys.platform == "linux":
        _alarm_at_hang_up(int(lifeline))
    # Tasks make records by the million and few cycles, so frequent collections only cost time.
    gc.set_threshold(200_000, 20, 20)
    worker = Worker(settings, nodes)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            if message := connection.recv_bytes():
                reply = worker.handle(message)
                _flush_output()
                connection.send_bytes(reply)
            else:
                sys.path[:], folder = pickle.loads(connection.recv_bytes())
                os.chdir(folder)
                importlib.invalidate_caches()
    atexit._run_exitfuncs()
    _flush_output()
    # The socket closes only when the driver stops or dies, and the scratch folder ends with it.
    _exit(settings)


def _flush_output() -> None:
    with contextlib.suppress(OSError, ValueError):  # Nobody reads it any more.
        sys.stdout.flush()
        sys.stderr.flush()


def _exit_with_driver(lifeline: int, settings: WorkerSettings) -> None:
    os.read(lifeline, 1)
    _exit(settings)


def _alarm_at_hang_up(lifeline: int) -> None:
    """End this process soon after the driver, even if native code keeps the watcher from running.

    The pipe's closing sends SIGHUP, whose handler is C's `alarm`. That takes the signal's number,
    1, for the seconds that the watcher has before SIGALRM kills the process.
    """
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGHUP, libc.alarm)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGHUP)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _exit(settings: WorkerSettings) -> None:
    # On a cluster, a worker may go while the job goes on.
    if not settings.is_cluster:
        shutil.rmtree(settings.scratch, ignore_errors=True)
    # Freeing millions of state entries one by one would take seconds.
    os._exit(0)
