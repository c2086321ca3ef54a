"""SIGKILL of a driver at each point of a commit."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from restart import crashing_job
from restart.lives import Crash, crash_at, life, published

from dstreams.testing.steps import STEPS

COUNTS = [
    [["a", 1], ["a", 2], ["a", 3], ["b", 1], ["c", 1], ["d", 1]],
    [["a", 4], ["b", 2], ["e", 1]],
    [["a", 5], ["c", 2], ["d", -1], ["f", 1]],
]
WINDOWS = [
    [str(pair) for pair in zip("abcdef", counts, strict=False)]
    for counts in ([3, 1, 1, 1], [4, 2, 1, 1, 1], [5, 2, 2, 1, 1, 1])
]
CALLS = ["1,a b c d,a a", "2,a e,b,?", "3,a,f c"]


def check_only_marks_are_left(folder):
    for staging in folder.glob("*/.staging*"):
        assert [path.name.split(".")[0] for path in staging.iterdir()] == ["published"], staging


def crash(tmp_path, point):
    command = [sys.executable, "-m", "restart.crashing_job", tmp_path / "job", point]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    return subprocess.run(command, cwd=Path(__file__).parents[1], env=environment).returncode


def outputs(folder):
    counts, windows = published(folder / "counts"), published(folder / "windows", str)
    return list(map(sorted, counts)), list(map(sorted, windows))


@pytest.mark.parametrize("step", STEPS)
def test_a_crash_after_each_step_of_a_commit(tmp_path, step):
    assert crash(tmp_path, step) == -signal.SIGKILL
    folder = tmp_path / "job"
    visible = 1 if step in ("plan", "compute", "manifest") else 2
    assert outputs(folder) == (COUNTS[:visible], WINDOWS[:visible])
    with life(folder / "checkpoint", 2, partitions=3) as job:
        crashing_job.define(job, folder)
        # A replayed batch must not take this.
        crashing_job.feed(folder, 3)
        job.run(1)
    assert outputs(folder) == (COUNTS, WINDOWS)
    assert published(folder / "dead") == [[{"record": "?"}]]
    replayed = [CALLS[1]] if step == "compute" else []
    assert (folder / "calls").read_text().splitlines() == sorted(CALLS + replayed)
    check_only_marks_are_left(folder)


def test_a_crash_before_each_change_to_the_file_system(tmp_path):
    assert crash(tmp_path, "everywhere") == 0
    folders = list((tmp_path / "job").iterdir())
    assert len(folders) > 30
    for folder in folders:
        counts, windows = outputs(folder)
        assert (counts, windows) == (COUNTS[: len(counts)], WINDOWS[: len(windows)]), folder
        with life(folder / "checkpoint", 2, partitions=3) as job:
            crashing_job.define(job, folder)
            job.run(0.5)
            crashing_job.feed(folder, 3)
            job.clock.advance(0.5)
        assert outputs(folder) == (COUNTS, WINDOWS), folder
        assert published(folder / "dead") == [[{"record": "?"}]], folder
        assert sorted(set((folder / "calls").read_text().splitlines())) == CALLS, folder
        check_only_marks_are_left(folder)


@pytest.mark.parametrize("gracefully", [False, True])
def test_a_stop_before_the_replay_loses_nothing(tmp_path, gracefully):
    with life(tmp_path) as job:
        crash_at(job.queue([[1], [2], [3]]), 2)
        with pytest.raises(Crash):
            job.run(2)
    seen = {}
    for seconds in (0, 1):
        with life(tmp_path, 2) as job:
            outputs = job.watch(job.queue([[1], [2], [3]]))
            job.run(seconds)
            job.ssc.stop(stopSparkContext=False, stopGraceFully=gracefully)
            job.ssc.awaitTermination()
        seen.update(outputs)
    assert seen == {2: [2], 3: [3]}
