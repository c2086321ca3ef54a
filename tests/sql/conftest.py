import subprocess
import sys
import textwrap

import pytest

from dstreams.sql.session import SparkSession


@pytest.fixture
def spark(inline):
    return SparkSession(inline)


@pytest.fixture
def run(tmp_path):
    """Runs a script under `dstreams run`, where the `hidden` packages cannot be imported."""

    def run_script(source, hidden=()):
        for name in hidden:
            (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        command = [sys.executable, "-m", "dstreams", "run", "--master", "local[2]", "job.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done

    return run_script
