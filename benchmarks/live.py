"""A job that is watched while it runs: its output as it comes, its memory and its CPU time."""

import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
from engines import DSTREAMS
from protocol import RESULT_PREFIX
from trial import JOBS, Failed, environment
from workloads import DRAIN, RUN


class LiveJob:
    def __init__(self, command: Sequence[Any], folder: Path, env: dict[str, str], log: Path):
        self._log = log
        self._lines: queue.SimpleQueue[tuple[float, str] | None] = queue.SimpleQueue()
        self.launched_at = time.perf_counter()
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def next_line(self, deadline: float) -> tuple[float, str]:
        """A line of output, and when it came. Times are `perf_counter`'s."""
        try:
            line = self._lines.get(timeout=max(0, deadline - time.perf_counter()))
        except queue.Empty:
            raise Failed(f"timed out; see {self._log}") from None
        if line is None:
            raise Failed(f"ended early, with status {self._process.wait()}; see {self._log}")
        return line

    def next_result(self, timeout: float) -> dict[str, Any]:
        deadline = time.perf_counter() + timeout
        while not (line := self.next_line(deadline)[1]).startswith(RESULT_PREFIX):
            pass
        return json.loads(line.removeprefix(RESULT_PREFIX))

    def processes(self) -> list[psutil.Process]:
        try:
            root = psutil.Process(self._process.pid)
            return [root, *root.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def memory_bytes(self) -> int:
        """The PSS of all its processes. Without PSS, the RSS, which counts shared pages twice."""
        total = 0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                is_linux = sys.platform == "linux"
                total += process.memory_full_info().pss if is_linux else process.memory_info().rss
        return total

    def cpu_seconds(self) -> float:
        """Of all its processes, and of those that they have waited for."""
        total = 0.0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                spent = process.cpu_times()
                total += spent.user + spent.system + spent.children_user + spent.children_system
        return total

    def kill(self) -> None:
        # Both engines put their workers in process groups of their own.
        for process in self.processes() if self.is_running else []:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _read(self) -> None:
        with self._process.stdout as output, self._log.open("w", buffering=1) as log:
            for line in output:
                self._lines.put((time.perf_counter(), line.rstrip("\n")))
                log.write(line)
        self._lines.put(None)


@dataclass(frozen=True)
class Launcher:
    """Starts scripts on one engine."""

    engine: str
    python: Path
    home: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        # Under the home, because the system's temporary folder may be in memory.
        with tempfile.TemporaryDirectory(
            prefix="job-", dir=self.home, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder)

    @contextmanager
    def running(
        self, name: str, folder: Path, script: str, *arguments: object, drain: bool = False
    ) -> Iterator[LiveJob]:
        """The job, whose processes are all killed when the block ends."""
        log = self.home / "logs" / f"{name}-{self.engine}.log"
        log.parent.mkdir(exist_ok=True)
        runner = (DRAIN if drain else RUN) if self.engine == DSTREAMS else ()
        command = [self.python, *runner, JOBS / script, *map(str, arguments)]
        env = {**environment(self.python, str(folder)), "PYTHONUNBUFFERED": "1", **self.variables}
        job = LiveJob(command, folder, env, log)
        try:
            yield job
        finally:
            job.kill()


def unwind_on_signals() -> None:
    """Unwinding stops the running job, which signals to this process do not reach."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
