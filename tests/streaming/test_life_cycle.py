"""Starting, stopping and draining."""

import sysconfig
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from operator import add
from pathlib import Path

import pytest
from support.faults import wait_until
from support.streams import Job, outputs, running_sum
from support.workers import workers

from dstreams import ManualClock, SparkContext, StreamingContext


def drained(sc, batches, build):
    ssc = StreamingContext(sc, 1, clock=ManualClock())
    seen = {}
    build(ssc.queueStream(batches)).foreachRDD(
        lambda time, rdd: seen.update({time.timestamp(): rdd.collect()})
    )
    ssc.drain()
    assert ssc.awaitTerminationOrTimeout(0)
    return seen


def test_drain_runs_the_input_and_leaves_the_context_usable(sc):
    assert drained(sc, [[1], [], [2]], lambda s: s) == {1: [1], 2: [], 3: [2]}
    assert drained(sc, [], lambda s: s) == {}


def test_drain_goes_on_until_each_window_has_shown_the_last_input(inline):
    batches = [[n] for n in range(1, 5)]
    assert drained(inline, batches, lambda s: s.window(3, 3)) == {3: [1, 2, 3], 6: [4]}
    assert drained(inline, batches[:1], lambda s: s.window(2, 2).window(6, 6)) == {6: [1]}


def test_drain_raises_what_a_batch_raises(inline):
    with pytest.raises(ZeroDivisionError):
        drained(inline, [[1], [0]], lambda s: s.map(lambda n: 1 / n))
    assert StreamingContext.getActive() is None


@pytest.mark.parametrize("stops_context", [False, True])
def test_stop_from_inside_an_output_lets_the_batch_finish(sc, stops_context):
    ssc = StreamingContext(sc, 0.01)
    totals = ssc.queueStream([[("a", 1)]] * 5).updateStateByKey(running_sum)
    seen = []
    totals.foreachRDD(lambda rdd: rdd.lookup("a") == [2] and ssc.stop(stops_context))
    totals.foreachRDD(lambda rdd: seen.extend(rdd.collect()))
    ssc.start()
    assert ssc.awaitTerminationOrTimeout(30)
    assert seen == [("a", 1), ("a", 2)]
    assert len(workers()) == (0 if stops_context else 2)


def test_stopping_the_spark_context_from_inside_an_output_ends_the_job(sc):
    ssc = StreamingContext(sc, 0.01)
    totals = ssc.queueStream([[("a", 1)]]).updateStateByKey(running_sum)
    totals.foreachRDD(lambda rdd: sc.stop())
    ssc.start()
    assert ssc.awaitTerminationOrTimeout(30)
    assert workers() == []


@pytest.mark.parametrize("stopped", ["ssc", "sc"])
def test_stop_from_another_thread_waits_for_the_batch(sc, stopped):
    ssc = StreamingContext(sc, 0.01)
    entered, released, seen = threading.Event(), threading.Event(), []

    def slow(rdd):
        entered.set()
        released.wait(30)
        seen.extend(rdd.collect())

    ssc.queueStream([[1]]).foreachRDD(slow)
    ssc.start()
    assert entered.wait(30)
    with ThreadPoolExecutor(1) as pool:
        stopping = pool.submit(lambda: ({"ssc": ssc, "sc": sc}[stopped].stop(), list(seen)))
        wait_until(stopping.running)
        released.set()
        assert stopping.result() == (None, [1])
    assert ssc.awaitTerminationOrTimeout(0)
    assert workers() == []


@pytest.mark.parametrize(
    "fail",
    [
        pytest.param(lambda s: s.map(lambda n: 1 / n).pprint(), id="task"),
        pytest.param(lambda s: s.foreachRDD(lambda rdd: 1 / rdd.first()), id="output"),
        pytest.param(lambda s: s.transform(lambda r: 1 / r.first() and r).pprint(), id="transform"),
    ],
)
def test_an_error_stops_the_job_and_surfaces_in_await_termination(sc, fail):
    ssc = StreamingContext(sc, 0.01)
    stream, seen = ssc.queueStream([[1], [0], [2]]), []
    fail(stream)
    stream.foreachRDD(lambda rdd: seen.extend(rdd.collect()))
    ssc.start()
    with pytest.raises(ZeroDivisionError) as caught:
        ssc.awaitTermination(30)
    assert "not committed" in caught.value.__notes__[-1]
    assert seen == [1]
    assert outputs(sc, [[5]], lambda s: s) == {1: [5]}


def test_await_termination_can_time_out(inline):
    with Job(inline) as job:
        job.watch(job.queue([]))
        job.run(1)
        assert not job.ssc.awaitTerminationOrTimeout(0)
    assert job.ssc.awaitTerminationOrTimeout(0)


def test_calls_out_of_order_are_explained(inline):
    with Job(inline) as job, Job(inline) as other:
        stream = job.queue([])
        with pytest.raises(ValueError, match="No stream has an output"):
            job.ssc.start()
        with pytest.raises(RuntimeError, match="Call start"):
            job.ssc.awaitTermination()
        job.watch(stream)
        job.run(1)
        with pytest.raises(RuntimeError, match=r"Call map\(\) before"):
            stream.map(str)
        with pytest.raises(RuntimeError, match="Another StreamingContext"):
            other.ssc.start()
    with pytest.raises(RuntimeError, match="runs only once"):
        job.ssc.start()
    with pytest.raises(ValueError, match="already running"):
        SparkContext("inline")


def test_outputs_run_in_order_and_a_transform_once_a_batch(inline):
    calls = []
    with Job(inline) as job:
        stream = job.queue([]).transform(lambda rdd: calls.append("transform") or rdd)
        stream.map(str).foreachRDD(lambda rdd: calls.append("first"))
        stream.foreachRDD(lambda rdd: calls.append("second"))
        job.queue([]).transform(lambda rdd: calls.append("unused"))
        job.run(2)
    assert calls == ["transform", "first", "second"] * 2


def test_driver_side_functions_are_not_pickled(sc, tmp_path):
    guard, blocked = threading.Lock(), sc.parallelize([("a", True)])

    def screen(rdd):
        with guard:
            return rdd.leftOuterJoin(blocked)

    with Job(sc) as job:
        job.ssc.checkpoint(tmp_path)
        seen = job.watch(job.queue([[("a", 1), ("b", 2)]]).transform(screen))
        job.run(1)
    assert seen == {1: [("a", (1, True)), ("b", (2, None))]}


def test_an_error_in_a_stream_names_where_the_operator_was_defined(inline):
    with pytest.raises(ZeroDivisionError) as caught:
        outputs(inline, [[("a", 0)]], lambda s: s.updateStateByKey(lambda new, old: 1 / new[0]))
    assert caught.value.__notes__[0].startswith(f"Raised by updateStateByKey at {__file__}:")
    assert caught.value.__notes__[0].endswith("on the record ('a', [0])")


def test_slice_reaches_as_far_back_as_remember(inline):
    with Job(inline) as job:
        job.ssc.remember(3)
        stream = job.queue([[n] for n in range(1, 7)])
        job.watch(stream)
        job.run(6)
        assert [rdd.first() for rdd in stream.slice(0, 6)] == [4, 5, 6]
        assert [rdd.first() for rdd in stream.slice(5, 5)] == [5]


def test_a_word_count_of_the_standard_library(sc, tmp_path):
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    assert len(sources) > 50
    watched = tmp_path / "watched"
    watched.mkdir()
    expected = Counter()
    with Job(sc) as job:
        words = job.ssc.textFileStream(watched).flatMap(str.split).map(lambda word: (word, 1))
        seen = job.watch(words.reduceByKey(add).updateStateByKey(running_sum), dict)
        job.run(1)
        for start in range(3):
            for source in sources[start::3]:
                text = source.read_text(encoding="utf-8")
                expected.update(text.split())
                # Under another name, since one that starts with an underscore is skipped.
                arriving = tmp_path / f"module-{source.name}"
                arriving.write_text(text, encoding="utf-8")
                arriving.rename(watched / arriving.name)
            job.run(1)
        job.run(8)
    assert seen[12] == expected
