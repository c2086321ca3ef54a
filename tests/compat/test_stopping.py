"""Ctrl-C, SIGTERM and `stop()` let the batch commit, and leave nothing behind."""

import contextlib
import os
import signal

import psutil
import pytest

from dstreams import SparkContext

# A task holds the batch open until the test opens the gate, which is a named pipe.
JOB = """
    import dstreams

    class Commits(dstreams.StreamingListener):
        def onBatchCompleted(self, event):
            print("committed")

    def wait(number):
        print("waiting", flush=True)
        with open("gate") as gate:
            return gate.read()

    ssc = dstreams.StreamingContext(dstreams.SparkContext("local[2]"), 0.05)
    ssc.checkpoint("checkpoint")
    ssc.addStreamingListener(Commits())
    ssc.queueStream([[1]]).map(wait).foreachRDD(lambda rdd: print(rdd.collect()))
    {run}
    print("carried on")
"""
WAYS = [
    ("run", "ssc.start(); ssc.awaitTermination()"),
    ("drain", "ssc.start(); ssc.awaitTermination()"),
    ("python", "ssc.start(); ssc.awaitTermination()"),
    ("python", "ssc.drain()"),
]
STOPS_ITSELF = """ssc.start()
    try:
        ssc.awaitTermination()
    except KeyboardInterrupt:
        ssc.stop()"""


@pytest.fixture
def mid_batch(launch, tmp_path):
    def mid_batch(how, run):
        os.mkfifo(tmp_path / "gate")
        program = launch(JOB.format(run=run), how=how)
        program.expect("waiting")
        return program

    return mid_batch


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("how", "run"), WAYS)
def test_a_signal_lets_the_batch_commit(mid_batch, tmp_path, how, run, number):
    program = mid_batch(how, run)
    with open(tmp_path / "gate", "w") as gate:
        os.killpg(program.process.pid, number)
        gate.write("passed")
    assert program.finish() in (128 + number, -signal.SIGINT)
    assert program.out.startswith("waiting\n['passed']\ncommitted\n")
    assert "carried on" not in program.out
    assert list(program.temporary.iterdir()) == []
    if (how, number) != ("python", signal.SIGINT):
        assert program.err == ""


@pytest.mark.parametrize(("how", "run"), [*WAYS, ("run", STOPS_ITSELF), ("python", STOPS_ITSELF)])
def test_more_ctrl_c_stops_without_the_batch(mid_batch, how, run):
    program = mid_batch(how, run)
    # Signals that are sent close together arrive as one, so two cannot be counted out.
    while program.process.poll() is None:
        os.killpg(program.process.pid, signal.SIGINT)
        with contextlib.suppress(psutil.TimeoutExpired):
            program.process.wait(0.5)
    assert program.finish() != 0
    assert program.out == "waiting\n"
    assert list(program.temporary.iterdir()) == []


@pytest.mark.parametrize("how", ["run", "drain"])
def test_stop_from_inside_a_batch(output_of, how):
    assert output_of(
        """
        from pyspark import SparkContext
        from pyspark.streaming import StreamingContext, StreamingListener

        class Commits(StreamingListener):
            def onBatchCompleted(self, event):
                print("committed")

        ssc = StreamingContext(SparkContext("local[2]"), 0.05)
        ssc.addStreamingListener(Commits())
        numbers = ssc.queueStream([[1], [2]])
        numbers.foreachRDD(lambda rdd: ssc.stop())
        numbers.foreachRDD(lambda rdd: print(rdd.collect()))
        ssc.start()
        ssc.awaitTermination()
        """,
        how=how,
    ) == ["[1]", "committed"]


def test_a_programs_own_handler_is_left_alone():
    with SparkContext("inline"):
        assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
    assert signal.signal(signal.SIGTERM, print) is signal.SIG_DFL
    try:
        with SparkContext("inline"):
            assert signal.getsignal(signal.SIGTERM) is print
    finally:
        assert signal.signal(signal.SIGTERM, signal.SIG_DFL) is print


@pytest.mark.parametrize(
    "wait", ["ssc.start(); say(); ssc.awaitTermination()", "sc.range(1).foreach(sleep)"]
)
def test_ctrl_c_ends_a_wait_after_polars_has_added_its_handler(launch, wait):
    source = f"""
        import threading, time
        import dstreams

        def say():
            threading.Timer(0.2, print, ["waiting"], {{"flush": True}}).start()

        sleep = lambda number: (say(), time.sleep(600))
        sc = dstreams.SparkContext("local[1]")
        ssc = dstreams.StreamingContext(sc, 0.05)
        ssc.queueStream([]).foreachRDD(lambda rdd: None)
        import polars
        {wait}
    """
    program = launch(source, how="run")
    program.expect("waiting")
    os.kill(program.process.pid, signal.SIGINT)
    assert program.finish() == 128 + signal.SIGINT
