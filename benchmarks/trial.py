"""Run one case once, in a process group and a folder of its own."""

import json
import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from protocol import RESULT_PREFIX, Digest
from workloads import Case

BENCHMARKS = Path(__file__).resolve().parent
JOBS = BENCHMARKS / "jobs"
PEER_VARIABLES = ("SPARK_", "PYSPARK_", "FLINK_", "PATHWAY_")


class Failed(Exception):
    """The job gave no result."""


def run_trial(case: Case, python: Path, home: Path, timeout: float) -> tuple[float, Digest]:
    """The seconds of the job's timed part, and the digest of its result."""
    log = home / "logs" / (re.sub(r"\W+", "-", case.name.lower()) + ".log")
    log.parent.mkdir(parents=True, exist_ok=True)
    command = [python, *case.launcher, JOBS / case.script, json.dumps(asdict(case.settings))]
    # Under the home, because the system's temporary folder may be in memory, where syncs are free.
    with (
        tempfile.TemporaryDirectory(prefix="job-", dir=home, ignore_cleanup_errors=True) as folder,
        log.open("w") as output,
    ):
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(python, folder),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Failed(f"no result after {timeout:g} s; see {log}") from None
        finally:
            # A JVM or a worker that lingers would slow the next job down.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    lines = log.read_text(errors="replace").strip().splitlines() or ["no output"]
    results = [line for line in lines if line.startswith(RESULT_PREFIX)]
    if status or not results:
        # The frames of a stack trace are indented, in Java as in Python.
        last_words = next(line for line in reversed(lines) if line[:1].strip())
        raise Failed(f"exit status {status} ({last_words[:200]}); see {log}")
    result = json.loads(results[-1].removeprefix(RESULT_PREFIX))
    return result["seconds"], tuple(result["digest"])


def environment(python: Path, folder: str) -> dict[str, str]:
    # The user's own copy of a peer, or its settings, must not take the place of the pinned one.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(PEER_VARIABLES)}
    return inherited | {
        "PYTHONPATH": str(JOBS),
        "PYSPARK_PYTHON": str(python),
        "SPARK_CONF_DIR": str(BENCHMARKS / "spark-conf"),
        "SPARK_LOCAL_DIRS": folder,
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
