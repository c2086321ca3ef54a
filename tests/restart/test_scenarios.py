"""Faults that users of other engines have met at a restart."""

import signal
import stat

import pytest
from restart.lives import contents, life, published
from support.scripts import printed_by, run_script
from support.streams import add_to_state, running_sum

from dstreams import StateSpec, StreamingContext, sinks
from dstreams.errors import CheckpointError

COUNTING = """
    from dstreams import SparkContext, StreamingContext

    def setup():
        ssc = StreamingContext(SparkContext("local[2]"), 1)
        words = ssc.textFileStream("in"){extra}
        counts = words.map(lambda w: (w, 1)).updateStateByKey(lambda new, n: sum(new) + (n or 0))
        counts.map(lambda pair: {formatter}).foreachRDD(lambda rdd: print(*rdd.collect()))
        return ssc

    StreamingContext.getOrCreate("checkpoint", setup).drain()
"""


def test_edited_code_runs_on_the_old_state(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "1").write_text("a\na\n")
    assert printed_by(tmp_path, COUNTING.format(extra="", formatter="pair")) == ["('a', 2)"]
    (tmp_path / "in" / "2").write_text("A\n")
    edited = COUNTING.format(extra=".map(str.lower)", formatter="'%s=%d' % pair")
    assert printed_by(tmp_path, edited) == ["a=3"]


def test_more_workers_and_a_new_rate_limit_both_apply(tmp_path):
    class Limited:
        def __init__(self, source):
            self.limits, plan = [], source.plan
            source.plan = lambda limit: self.limits.append(limit.records) or plan(limit)

    keys = [(key, 1) for key in range(100)]
    with life(tmp_path, master="local[2]") as job:
        job.watch(job.queue([keys]).updateStateByKey(running_sum))
        job.run(1)
    rate = {"spark.streaming.receiver.maxRate": "7"}
    with life(tmp_path, 1, master="local[4]", settings=rate) as job:
        stream = job.queue([keys, keys])
        source = Limited(stream.node.source)
        counts = stream.updateStateByKey(running_sum)
        seen, widths = job.watch(counts), []
        counts.foreachRDD(lambda rdd: widths.append(rdd.getNumPartitions()))
        job.run(1)
    assert seen == {2: [(key, 2) for key in range(100)]}
    assert (widths, source.limits) == ([4], [7])


def test_a_broadcast_works_in_restored_state_after_a_kill(tmp_path):
    script = """
        import os, signal
        from dstreams import ManualClock, SparkContext, StreamingContext

        sc, clock = SparkContext("local[2]"), ManualClock()
        ssc = StreamingContext(sc, 1, clock=clock)
        ssc.checkpoint("checkpoint")
        weights = sc.broadcast({"a": 10})

        def weigh(words, total):
            return sum(weights.value[word] for word in words) + (total or 0)

        totals = ssc.queueStream([["a"], ["a"]]).map(lambda w: (w, w)).updateStateByKey(weigh)
        totals.foreachRDD(lambda rdd: print(rdd.collect(), flush=True))
        ssc.start()
        clock.advance(1)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    first, second = run_script(tmp_path, script), run_script(tmp_path, script, "--resume")
    assert (first.returncode, first.stdout) == (-signal.SIGKILL, "[('a', 10)]\n")
    assert second.stdout == "[('a', 20)]\n"


def test_a_day_of_downtime_is_skipped(tmp_path):
    with life(tmp_path) as job:
        job.watch(job.queue([["a"]]).window(4))
        job.run(1)
    with life(tmp_path, 86_400) as job:
        seen = job.watch(job.queue([["a"], ["b"]]).window(4))
        job.run(1)
    assert seen == {86_400: ["b"], 86_401: ["b"]}


def test_a_timer_fires_once_after_a_restart(tmp_path):
    def note(key, value, state):
        return (key, "timed out") if state.isTimingOut() else state.update(value)

    calls = []
    for start, seconds in [(0, 2), (2, 10), (12, 10)]:
        with life(tmp_path, start) as job:
            states = job.queue([[("a", 1)]]).mapWithState(StateSpec.function(note).timeout(5))
            emitted, snapshots = job.watch(states), job.watch(states.stateSnapshots(), "state")
            job.run(seconds)
        calls += [(second, row) for second, rows in emitted.items() for row in rows]
    assert calls == [(7, ("a", "timed out"))]
    assert not any(snapshots.values())


@pytest.mark.parametrize("failing", ["stage", "publish"])
def test_two_sinks_hold_each_batch_once_when_the_second_fails(tmp_path, tally, failing):
    def fail_once(step, delivery):
        if step == failing and delivery.time == 2000 and tally.is_first("failure"):
            raise ConnectionError("Not now")

    class Flaky(sinks.Files):
        def stage(self, delivery, records):
            fail_once("stage", delivery)
            return super().stage(delivery, records)

        def publish(self, delivery, staged):
            fail_once("publish", delivery)
            super().publish(delivery, staged)

    def run(start):
        with life(tmp_path / "checkpoint", start) as job:
            numbers = job.queue([[1], [2], [3]])
            numbers.saveTo(sinks.Files(tmp_path / "first"))
            numbers.saveTo(Flaky(tmp_path / "second"))
            job.run(3)

    with pytest.raises(ConnectionError):
        run(0)
    assert published(tmp_path / "second") == [[1]]
    run(2)
    assert published(tmp_path / "first") == published(tmp_path / "second") == [[1], [2], [3]]


def test_a_second_driver_is_refused_and_the_first_goes_on(tmp_path):
    script = """
        from dstreams import SparkContext, StreamingContext
        ssc = StreamingContext(SparkContext("inline"), 1)
        ssc.checkpoint("checkpoint")
        ssc.queueStream([[1]]).pprint()
        ssc.drain()
    """
    with life(tmp_path / "checkpoint") as job:
        seen = job.watch(job.queue([[("a", 1)]] * 2).updateStateByKey(running_sum))
        job.run(1)
        before = contents(tmp_path / "checkpoint")
        for options in ([], ["--resume"]):
            second = run_script(tmp_path, script, *options)
            assert (second.returncode, second.stdout) == (1, "")
            assert "Another driver is using the checkpoint" in second.stderr
        assert contents(tmp_path / "checkpoint") == before
        job.clock.advance(1)
    assert seen[2] == [("a", 2)]


def test_a_fresh_run_keeps_the_earlier_one_and_is_the_one_to_resume(tmp_path):
    def count(resume, batches):
        with life(None) as job:
            job.ssc.checkpoint(tmp_path, resume=resume)
            seen = job.watch(job.queue(batches).updateStateByKey(running_sum))
            job.run(1)
        return list(seen.values())

    assert count(False, [[("old", 1)]]) == [[("old", 1)]]
    before = contents(tmp_path)
    assert count(False, [[("new", 1)]]) == [[("new", 1)]]
    assert count(True, [[("new", 1)]] * 2) == [[("new", 2)]]
    assert before.items() <= contents(tmp_path).items()


def test_a_checkpoint_is_private_and_does_not_grow_with_restarts(tmp_path):
    folder, sizes = tmp_path / "checkpoint", []
    for start in range(0, 120, 4):
        with life(folder, start) as job:
            pairs = job.timed({start + n: [("a", "x" * 20_000 + str(n))] for n in range(1, 5)})
            job.watch(pairs.updateStateByKey(lambda new, old: new[-1]))
            job.watch(pairs.window(2), "window")
            job.run(4)
        sizes.append(sum(map(len, contents(folder).values())))
    assert max(sizes) < 300_000
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in folder.rglob("*"))


def test_initial_state_is_used_on_the_first_launch_only(tmp_path):
    for start, seconds in [(0, 0), (0, 1), (1, 1)]:
        with life(tmp_path, start) as job:
            spec = StateSpec.function(add_to_state).initialState([("a", 100)])
            seen = job.watch(job.queue([[("a", 1)]] * 2).mapWithState(spec))
            job.run(seconds)
    assert seen == {2: [("a", 102)]}


def test_a_queue_that_has_shrunk_is_refused(tmp_path):
    with life(tmp_path) as job:
        job.watch(job.queue([[1], [2]]))
        job.run(2)
    with life(tmp_path, 2) as job:
        job.watch(job.queue([[3]]))
        with pytest.raises(CheckpointError, match="same batches again"):
            job.run(1)


def test_resuming_needs_a_checkpoint_and_a_context():
    with life(None, settings={"dstreams.resume": "true"}) as job:
        job.watch(job.queue([]))
        with pytest.raises(ValueError, match="needs a checkpoint"):
            job.run(1)
    with pytest.raises(TypeError, match="must return its StreamingContext"):
        StreamingContext.getOrCreate("unused", lambda: None)


CLASSES = """
    from dataclasses import dataclass
    from dstreams import SparkContext, StateSpec, StreamingContext

    @dataclass(frozen=True)
    class Key:
        name: str

    class Visits:
        def __init__(self):
            self.count = 0

        def describe(self):
            return f"{version} {{self.count}}"

    def visit(key, value, state):
        visits = state.getOption() or Visits()
        visits.count += 1
        state.update(visits)
        return visits

    def show(rdd):
        in_workers = rdd.map(lambda v: (v.describe(), type(v) is Visits)).collect()
        assert in_workers == [(v.describe(), type(v) is Visits) for v in rdd.collect()]
        print(in_workers)

    ssc = StreamingContext(SparkContext("{master}"), 1)
    ssc.checkpoint("checkpoint", resume=True)
    pairs = ssc.queueStream([[(Key("a"), 1)]] * {batches})
    pairs.mapWithState(StateSpec.function(visit)).window(3600).foreachRDD(show)
    ssc.drain()
"""


@pytest.mark.parametrize("master", ["inline", "local[3]"])
def test_stored_instances_come_back_as_the_edited_class(tmp_path, master):
    old = CLASSES.format(version="old", master="local[2]", batches=1)
    assert printed_by(tmp_path, old) == ["[('old 1', True)]"]
    new = CLASSES.format(version="new", master=master, batches=2)
    assert printed_by(tmp_path, new) == ["[('new 1', True), ('new 2', True)]"]


NESTED = """
    from dstreams import SparkContext, StreamingContext

    class Model:
        class Total:
            def __init__(self, n):
                self.n = n

            def describe(self):
                return f"{version} {{self.n}}"

    def count(new, total):
        total = total or Model.Total(0)
        total.n += sum(new)
        return total

    ssc = StreamingContext(SparkContext("local[1]"), 1)
    ssc.checkpoint("checkpoint", resume=True)
    totals = ssc.queueStream([[("a", 1)]] * {batches}).updateStateByKey(count)
    totals.map(lambda pair: pair[1].describe()).foreachRDD(lambda rdd: print(*rdd.collect()))
    ssc.drain()
"""


def test_instances_of_a_nested_class_come_back_as_the_edited_class(tmp_path):
    assert printed_by(tmp_path, NESTED.format(version="old", batches=1)) == ["old 1"]
    assert printed_by(tmp_path, NESTED.format(version="new", batches=2)) == ["new 2"]


def test_state_of_a_class_that_is_gone_names_the_class_and_survives(tmp_path):
    printed_by(
        tmp_path,
        NESTED.format(version="old", batches=1)
        .replace("Model.Total(0)", "Top(0)")
        .replace("    def count", "    class Top(Model.Total): pass\n\n    def count"),
    )
    result = run_script(tmp_path, NESTED.format(version="new", batches=2))
    assert result.returncode == 1
    assert "Top" in result.stderr
    aliased = NESTED.replace("    def count", "    class Top(Model.Total): pass\n\n    def count")
    assert printed_by(tmp_path, aliased.format(version="new", batches=2)) == ["new 2"]
