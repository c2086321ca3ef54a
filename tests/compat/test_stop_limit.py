"""Signals from outside: SIGTERM ends a batch that stands still, and a suspension costs nothing."""

import signal
import time

import pytest

JOB = """
    import ctypes, os, signal, sys, time
    import dstreams

    def work(n):
        print("working", flush=True)
        if not os.path.exists("mended"):
            {fault}
        return n

    def output(rdd):
        try:
            print(rdd.map(work).collect())
        except Exception:
            print("swallowed")

    ssc = dstreams.StreamingContext(dstreams.SparkContext("{master}"), 0.05)
    ssc.checkpoint("checkpoint", resume=True)
    ssc.textFileStream("in", newFilesOnly=False).repartition(1).foreachRDD(output)
    {run}
"""
START = "ssc.start(); ssc.awaitTermination()"
OWN_HANDLER = f"signal.signal(15, lambda *_: ssc.stop()); {START}"
SLEEP = "time.sleep(600)"


@pytest.mark.parametrize(
    ("how", "master", "fault", "run"),
    [
        ("run", "local[1]", SLEEP, START),
        ("run", "inline", SLEEP, START),
        ("drain", "local[1]", "ctypes.PyDLL(None).sleep(600)", START),
        ("python", "local[1]", "os.kill(os.getpid(), signal.SIGSTOP)", START),
        ("python", "local[1]", SLEEP, OWN_HANDLER),
    ],
)
def test_the_batch_is_given_up_and_then_repeated(launch, tmp_path, how, master, fault, run):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a").write_text("x\n")
    source = JOB.format(master=master, fault=fault, run=run)
    program = launch(source, how=how, PYSPARK_SUBMIT_ARGS="--conf dstreams.stop.timeout=0.3s")
    program.expect("working")
    program.process.terminate()
    assert program.finish() == 128 + signal.SIGTERM
    assert program.out == "working\n"
    assert "stops without finishing its batch" in program.err
    assert list(program.temporary.iterdir()) == []
    (tmp_path / "mended").touch()
    again = launch(source, how="drain")
    assert (again.finish(), again.out.count("['x']")) == (0, 1)


def test_a_batch_whose_tasks_keep_ending_may_take_longer(launch):
    source = f"""
        import time, dstreams

        def output(rdd):
            rdd.count()
            print("working", flush=True)
            print(rdd.map(lambda n: time.sleep(0.1)).count())

        sc = dstreams.SparkContext("local[1]")
        ssc = dstreams.StreamingContext(sc, 0.05)
        ssc.queueStream([sc.parallelize(range(25), 25)]).foreachRDD(output)
        {START}
    """
    program = launch(source, "--conf", "dstreams.stop.timeout=1.5s")
    program.expect("working")
    program.process.terminate()
    assert (program.finish(), program.out, program.err) == (143, "working\n25\n", "")


def test_time_in_which_the_whole_job_was_suspended_costs_no_worker(launch):
    source = """
        import os, sys, dstreams

        pids = dstreams.SparkContext("local[1]").range(1).map(lambda _: os.getpid())
        first = pids.first()
        print("ready", flush=True)
        sys.stdin.readline()
        print(pids.first() == first)
    """
    program = launch(source, "--conf", "dstreams.worker.timeout=1s")
    program.expect("ready")
    processes = [program.process, *program.process.children()]
    for process in processes:
        process.suspend()
    time.sleep(1.5)
    for process in processes:
        process.resume()
        time.sleep(0.2)
    print(file=program.process.stdin, flush=True)
    assert (program.finish(), program.out, program.err) == (0, "ready\nTrue\n", "")
