"""Timeouts follow the real clock, wait for a backlog, and survive a clock that is set."""

import queue
import time

import pytest
from restart.lives import life

from dstreams import Source, StateSpec, StreamingContext

START = 1_700_000_000


@pytest.fixture
def wall(monkeypatch):
    """`wall.shift` seconds are added to the system's clock."""

    class Wall:
        shift = 0

    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + Wall.shift * 10**9)
    return Wall


def visit(user, one, state):
    if state.isTimingOut():
        return user, state.get()
    state.update((state.getOption() or 0) + one)
    return None


def visits(lines, timeout):
    return lines.map(lambda user: (user, 1)).mapWithState(
        StateSpec.function(visit).timeout(timeout)
    )


def test_a_drain_of_files_times_keys_out_by_the_clock_and_not_by_its_batches(
    inline, tmp_path, wall
):
    (inbox := tmp_path / "in").mkdir()

    def drain(*users):
        for user in users:
            (inbox / f"{len(list(inbox.iterdir())):02}").write_text(f"{user}\n")
        ssc, ended = StreamingContext(inline, 60), []
        ssc.checkpoint(tmp_path / "ckpt", resume=True)
        lines = ssc.textFileStream(inbox, maxFilesPerBatch=1)
        lines.window(3600, 3600).foreachRDD(lambda rdd: None)
        visits(lines, 100).foreachRDD(lambda rdd: ended.extend(rdd.collect()))
        ssc.drain()
        return sorted(ended)

    assert drain("ann", "bo", "bo", "bo", "ann") == []
    wall.shift = 70
    assert drain("ann") == []
    wall.shift = 140
    assert drain() == [("bo", 3)]
    wall.shift = 1000
    assert drain("cy", "cy", "ann") == []


def test_timeouts_wait_until_the_backlog_of_a_downtime_is_read(tmp_path):
    (inbox := tmp_path / "in").mkdir()

    def launch(at, users, batches):
        for user in users:
            (inbox / f"{len(list(inbox.iterdir())):02}").write_text(f"{user}\n")
        with life(tmp_path / "ckpt", at) as job:
            lines = job.ssc.textFileStream(inbox, newFilesOnly=False, maxFilesPerBatch=1)
            lines.window(10, 10).foreachRDD(lambda rdd: None)
            seen = job.watch(visits(lines, 30))
            job.run(batches)
        return {second - at: ended for second, ended in seen.items() if ended}

    assert launch(START, ["ann", "gone"], 2) == {}
    assert launch(START + 3600, ["bo", "bo", "ann"], 5) == {2: [("gone", 1)]}


def test_a_source_that_never_runs_dry_holds_timeouts_no_longer_than_the_downtime(tmp_path):
    class Endless(Source):
        def start(self, surroundings, position):
            self.context, self.count = surroundings.context, position or 0

        def plan(self, limit):
            self.count += 1
            return self.count

        def read(self, plan):
            return self.context.parallelize(["ann"] if plan == 1 else [])

        def position(self):
            return self.count

    def launch(at, batches):
        with life(tmp_path, at) as job:
            seen = job.watch(visits(job.ssc.stream(Endless()), 3))
            job.run(batches)
        return [second for second, ended in seen.items() if ended]

    assert launch(0, 1) == []
    assert launch(6, 10) == [11]


@pytest.mark.parametrize("steps", [[-3600], [86_400], [-3600, 0]])
def test_a_clock_that_is_set_neither_stalls_the_job_nor_floods_it(inline, wall, steps):
    ssc, times = StreamingContext(inline, 0.02), queue.SimpleQueue()
    ssc.queueStream([]).foreachRDD(lambda at, rdd: times.put(at.timestamp()))
    ssc.start()
    seen = [times.get(timeout=30)]
    for wall.shift in steps:
        seen += [times.get(timeout=30) for _ in range(10 + times.qsize())]
    ssc.stop(stopSparkContext=False)
    assert seen == sorted(set(seen))
    assert seen[-1] - seen[0] == pytest.approx(max(0, steps[-1]), abs=60)
