"""Runs tasks in long-lived processes on this machine, each at the end of a socket pair."""

import contextlib
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import time
from multiprocessing.connection import Connection

from dstreams.engine.driver import Lost
from dstreams.engine.task import Settings
from dstreams.pipeline.sites import PACKAGE_FOLDER

# Neither a fork nor an import of the user's script, so a script needs no __main__ guard.
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from dstreams.backends.worker_process import serve; serve(*sys.argv[2:])"
)
_SECONDS_TO_EXIT = 2


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Process:
    def __init__(self, settings: Settings, environment: dict[str, str]) -> None:
        ours, theirs = socket.socketpair()
        # Nothing is written to this pipe. It closes when the driver dies, however that happens.
        lifeline, self._lifeline = os.pipe()
        descriptors = theirs.fileno(), lifeline
        root = os.path.dirname(os.path.dirname(PACKAGE_FOLDER))
        arguments = root, *descriptors, settings.scratch, settings.memory_limit
        with theirs:
            self.popen = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=environment,
                # Ctrl-C is for the driver, which may want the batch to finish.
                process_group=0,
            )
        os.close(lifeline)
        ours.setblocking(True)
        self.connection = Connection(ours.detach())
        self.surroundings: tuple[list[str], str] | None = None
        self.is_busy = False
        self.has_replied = False

    def kill(self) -> None:
        """Kill the worker, and the processes that its task has started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)

    def end(self, patience: float) -> str:
        """Wait for the process to exit, kill it if it does not, and say how it ended."""
        self.connection.close()
        try:
            self.popen.wait(patience)
        except subprocess.TimeoutExpired:
            self.kill()
        status = self.popen.wait()
        os.close(self._lifeline)
        return f"exit status {status}" if status >= 0 else f"signal {signal.strsignal(-status)}"


class ProcessBackend:
    def __init__(
        self, workers: int, scratch: str, memory_limit: int, environment: dict[str, str]
    ) -> None:
        self.workers = workers
        self.settings = Settings(scratch, memory_limit, own_process=True)
        self._environment = {
            # Sets and dicts of text then iterate alike when a partition is recomputed.
            "PYTHONHASHSEED": "0",
            "POLARS_MAX_THREADS": str(max(1, available_cores() // workers)),
            # Each batch frees large buffers and then needs them again. Handing them back to the
            # system at once, as Polars' allocator and glibc would, costs a sixth of the time.
            "_RJEM_MALLOC_CONF": "oversize_threshold:0",
            "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
            "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
            **os.environ,
            **environment,
        }
        self._selector = selectors.DefaultSelector()
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._selector.register(self._alarm, selectors.EVENT_READ)
        self._processes: dict[int, _Process] = {}
        for worker in range(workers):
            self._start(worker)

    def send(self, worker: int, message: bytes) -> None:
        process = self._processes.get(worker) or self._start(worker)
        surroundings = [*sys.path], os.getcwd()
        process.is_busy = True
        # If the worker has just died, `receive` finds its socket closed and reports that.
        with contextlib.suppress(ConnectionError):
            if surroundings != process.surroundings:
                process.surroundings = surroundings
                process.connection.send_bytes(b"")
                process.connection.send_bytes(pickle.dumps(surroundings))
            process.connection.send_bytes(message)

    def kill(self, worker: int) -> None:
        self._processes[worker].kill()

    def receive(self) -> tuple[int, bytes | Lost] | None:
        worker: int | None = self._selector.select()[0][0].data
        if worker is None:
            self._alarm.recv(4096)
            return None
        process = self._processes[worker]
        try:
            reply = process.connection.recv_bytes()
        except (EOFError, OSError):
            self._selector.unregister(process.connection)
            cause = self._processes.pop(worker).end(_SECONDS_TO_EXIT)
            # One that cannot even start is replaced only for a task, or this would never end.
            if process.has_replied:
                self._start(worker)
            return worker, Lost(cause)
        process.is_busy, process.has_replied = False, True
        return worker, reply

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # Full, so it rings already; or closed.
            self._bell.send(b"\0")

    def close(self) -> None:
        self._selector.close()
        for process in self._processes.values():
            process.connection.close()
        deadline = time.monotonic() + _SECONDS_TO_EXIT
        for process in self._processes.values():
            process.end(0 if process.is_busy else max(0, deadline - time.monotonic()))
        self._alarm.close()
        self._bell.close()

    def _start(self, worker: int) -> _Process:
        process = self._processes[worker] = _Process(self.settings, self._environment)
        self._selector.register(process.connection, selectors.EVENT_READ, worker)
        return process
