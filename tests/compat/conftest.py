import os
import subprocess
import sys
import textwrap
import threading

import psutil
import pytest
from support.faults import wait_until

LAUNCHERS = {
    "run": [sys.executable, "-m", "dstreams", "run"],
    "drain": [sys.executable, "-m", "dstreams", "run", "--drain"],
    "python": [sys.executable],
}


class Program:
    """A process with a temporary folder of its own, whose output is gathered as it comes."""

    def __init__(self, command, folder, environment):
        self.temporary = folder / "temporary"
        self.temporary.mkdir(exist_ok=True)
        self.out = self.err = ""
        self.process = psutil.Popen(
            command,
            cwd=folder,
            env={
                **os.environ,
                "TMPDIR": str(self.temporary),
                "PYTHONUNBUFFERED": "1",
                **environment,
            },
            text=True,
            process_group=0,
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        )
        self._readers = [
            threading.Thread(target=self._gather, args=("out", self.process.stdout)),
            threading.Thread(target=self._gather, args=("err", self.process.stderr)),
        ]
        for reader in self._readers:
            reader.start()

    def _gather(self, name, stream):
        with stream:
            for line in stream:
                setattr(self, name, getattr(self, name) + line)

    def expect(self, text, seconds=60):
        wait_until(lambda: text in self.out or not self._readers[0].is_alive(), seconds)
        assert text in self.out, self.out + self.err

    def finish(self):
        """Wait for the end, and return the status. Workers hold the pipes too, so they are gone."""
        for reader in self._readers:
            reader.join(60)
            assert not reader.is_alive(), self.out + self.err
        self.process.stdin.close()
        return self.process.wait()

    def kill(self):
        if self.process.poll() is None:
            for process in [*self.process.children(recursive=True), self.process]:
                process.kill()
        self.finish()


@pytest.fixture
def start(tmp_path):
    """Start a command in `tmp_path`."""
    programs = []

    def start(command, **environment):
        programs.append(Program([*map(str, command)], tmp_path, environment))
        return programs[-1]

    yield start
    for program in programs:
        program.kill()


@pytest.fixture
def launch(start, tmp_path):
    """Start a script, given its text."""

    def launch(source, *options, how="run", **environment):
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        return start([*LAUNCHERS[how], *options, "job.py"], **environment)

    return launch


@pytest.fixture
def output_of(launch):
    """What a script prints. It must succeed quietly, and leave no temporary file."""

    def output_of(*arguments, **keywords):
        program = launch(*arguments, **keywords)
        assert (program.finish(), program.err) == (0, "")
        assert list(program.temporary.iterdir()) == []
        return program.out.splitlines()

    return output_of


@pytest.fixture
def real_python():
    """The Python of an environment that has the real PySpark."""
    if not (python := os.environ.get("DSTREAMS_PYSPARK_PYTHON")):
        pytest.skip("Set DSTREAMS_PYSPARK_PYTHON to a Python that has PySpark.")
    return os.path.abspath(python)
