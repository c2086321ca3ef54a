"""Launch, idling and restart of unchanged PySpark scripts, seen from outside on either engine."""

import ast
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from live import Launcher, LiveJob
from trial import Failed

BATCH_SECONDS = 0.5
# Under ten different words, so that pprint shows them all.
TEXT = "to be or not to be that is the question"
COUNTS = dict(Counter(TEXT.split()))
TIMEOUT = 180
SETTLING_BATCHES = 3


class Printed(NamedTuple):
    at: float
    counts: dict[str, int]


class Idle(NamedTuple):
    memory_bytes: int
    cpu_share: float
    batches_per_second: float


def next_batch(job: LiveJob, deadline: float) -> Printed:
    """What `pprint` shows next."""
    while not (heading := job.next_line(deadline))[1].startswith("Time: "):
        pass
    pairs = []
    while line := job.next_line(deadline)[1]:
        if line.startswith("("):
            pairs.append(ast.literal_eval(line))
    return Printed(heading[0], dict(pairs))


def check(printed: Printed) -> None:
    if printed.counts != COUNTS:
        raise Failed(f"wrong result: {printed.counts}, expected {COUNTS}")


def wait_for_phase(phase: float) -> None:
    """Batches are due at multiples of the interval, so where in it a job starts matters."""
    time.sleep((phase * BATCH_SECONDS - time.time()) % BATCH_SECONDS)


def seconds_to_first_output(job: LiveJob) -> float:
    printed = next_batch(job, job.launched_at + TIMEOUT)
    check(printed)
    return printed.at - job.launched_at


def launch(launcher: Launcher, phase: float) -> float:
    with launcher.folder() as folder:
        wait_for_phase(phase)
        with launcher.running("launch", folder, "first_output.py", BATCH_SECONDS, TEXT) as job:
            return seconds_to_first_output(job)


@contextmanager
def job_with_state(launcher: Launcher, name: str, folder: Path) -> Iterator[LiveJob]:
    """The watching job, once it has counted one file and has had time to checkpoint that."""
    (folder / "input").mkdir()
    with launcher.running(name, folder, "watched_words.py", BATCH_SECONDS) as job:
        deadline = job.launched_at + TIMEOUT
        next_batch(job, deadline)
        (folder / "words.txt").write_text(TEXT + "\n")
        (folder / "words.txt").rename(folder / "input" / "words.txt")
        while not next_batch(job, deadline).counts:
            pass
        for _ in range(SETTLING_BATCHES):
            check(next_batch(job, deadline))
        yield job


def watch(job: LiveJob, seconds: float) -> int:
    """Check every batch for this long, and return how many there were."""
    end, batches = time.perf_counter() + seconds, 0
    while time.perf_counter() < end:
        check(next_batch(job, end + TIMEOUT))
        batches += 1
    return batches


def idle(launcher: Launcher, seconds: float) -> Idle:
    with launcher.folder() as folder, job_with_state(launcher, "idle", folder) as job:
        # The JVM compiles for a while, and works off the batches that its start delayed.
        watch(job, seconds)
        start, cpu_before = time.perf_counter(), job.cpu_seconds()
        batches = watch(job, seconds)
        cpu, elapsed = job.cpu_seconds() - cpu_before, time.perf_counter() - start
        return Idle(job.memory_bytes(), cpu / elapsed, batches / elapsed)


def restart(launcher: Launcher, phase: float) -> float:
    with launcher.folder() as folder:
        with job_with_state(launcher, "before-restart", folder):
            # Between two batches of an engine that keeps up, so that it has none to repeat at once.
            time.sleep(BATCH_SECONDS / 2)
        wait_for_phase(phase)
        with launcher.running("restart", folder, "watched_words.py", BATCH_SECONDS) as job:
            return seconds_to_first_output(job)
