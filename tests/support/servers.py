"""Runs real servers on loopback. Benchmarks use this too."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from support.faults import wait_until
from support.workers import has_ended

# The shell exits at once, so the server is no child of the test, whose children are its workers.
# A watcher kills the server's process group when the test's process ends, however that happens.
_LAUNCH = """
exec 3<&0
"$@" >&2 3<&- &
echo $!
(read -r _ <&3; kill -KILL 0) >/dev/null &
"""


def missing(reason):
    """Skip the test for want of a server. In CI, where all are installed, fail it."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A process that can be stopped or killed, and started again on the same ports and data."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log, is_ready, **popen_options):
        self.command = command
        self.log = Path(log)
        self._is_ready = is_ready
        self._popen_options = popen_options
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        """Start it unless it runs, and wait until it is ready."""
        self.launch()
        try:
            wait_until(lambda: has_ended(self.process) or self._is_ready(), seconds=120)
            assert not has_ended(self.process), self.log.read_text()[-4000:]
        except BaseException:
            self.kill()
            raise

    def launch(self):
        """Start it unless it runs, and do not wait."""
        if self.process:
            return
        with self.log.open("ab") as log:
            shell = subprocess.Popen(
                ["sh", "-c", _LAUNCH, "sh", *map(str, self.command)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                **self._popen_options,
            )
        self._lifeline = shell.stdin
        with shell.stdout:
            self.process = psutil.Process(int(shell.stdout.readline()))
        shell.wait()

    def stop(self):
        """Shut it down in order."""
        self._end(self.stop_signal)

    def kill(self):
        self._end(signal.SIGKILL)

    def restart(self):
        """Crash it, and start it again."""
        self.kill()
        self.start()

    @contextlib.contextmanager
    def down(self):
        """Crash it, and start it again after the block."""
        self.kill()
        try:
            yield
        finally:
            self.start()

    def _end(self, number):
        process, self.process = self.process, None
        if process:
            with self._lifeline, contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                process.send_signal(number)
                wait_until(lambda: all(map(has_ended, family)), seconds=60)
