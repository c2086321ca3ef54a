"""A frozen worker is replaced, a busy one is not, and a long task is reported."""

import ctypes
import os
import signal
import time

import psutil
import pytest
from support.faults import wait_until
from support.workers import has_ended

from dstreams import SparkConf, SparkContext


def context(master="local[1]", timeout="300ms", warn_after="1h"):
    conf = SparkConf().set("dstreams.worker.timeout", timeout)
    return SparkContext(master, conf=conf.set("dstreams.task.warnAfter", warn_after))


def worker_of(sc):
    return psutil.Process(sc.range(1).map(lambda _: os.getpid()).first())


def test_an_idle_worker_is_replaced_before_it_is_needed(caplog):
    with context() as sc:
        worker = worker_of(sc)
        worker.suspend()
        wait_until(lambda: has_ended(worker))
        assert worker_of(sc) != worker
    assert f"Worker process {worker.pid} has been frozen" in caplog.text


@pytest.mark.parametrize("size", [1, 8 << 20], ids=["awaiting the reply", "writing the task"])
def test_the_driver_is_freed(size):
    with context() as sc:
        worker_of(sc).suspend()
        ballast = bytes(size)
        assert sc.range(1).map(lambda _: len(ballast)).collect() == [size]


def test_a_task_that_freezes_once_counts_once(tally):
    with context() as sc:
        seen = sc.accumulator(0)

        def freeze(n):
            seen.add(1)
            if n == 2 and tally.is_first("freeze"):
                os.kill(os.getpid(), signal.SIGSTOP)
            return n

        assert (sc.range(4).map(freeze).sum(), seen.value) == (6, 4)


def test_a_task_that_always_freezes_fails():
    with context("local[1,2]") as sc, pytest.raises(Exception, match=r"2 times.*was frozen"):
        sc.range(1).foreach(lambda _: os.kill(os.getpid(), signal.SIGSTOP))


def test_a_worker_that_goes_on_in_time_is_kept():
    with context(timeout="5s") as sc:
        worker = worker_of(sc)
        worker.suspend()
        time.sleep(0.7)
        worker.resume()
        assert worker_of(sc) == worker


def test_native_code_that_holds_the_gil_is_reported_and_left_alone(caplog):
    def hold_the_gil(_):
        return os.getpid(), ctypes.PyDLL(None).sleep(4)

    with context(warn_after="1s") as sc:
        worker = worker_of(sc)
        # A sleep that a signal had cut short would return the seconds left.
        assert sc.range(1).map(hold_the_gil).collect() == [(worker.pid, 0)]
    assert " in hold_the_gil" in caplog.text


@pytest.mark.parametrize("master", ["local[1]", "inline"])
def test_a_long_task_is_logged_with_its_stack(master, caplog):
    def inner():
        time.sleep(1.5)

    def outer(n):
        inner()
        return n

    with context(master, warn_after="1s") as sc:
        worker_of(sc)
        caplog.clear()
        assert sc.range(1).map(outer).collect() == [0]
    lines = caplog.messages[0].splitlines()
    assert "has run for" in lines[0]
    assert [line.split()[-1] for line in lines[-2:]] == ["outer", "inner"]


@pytest.mark.parametrize("text", ["0", "-1s", "soon", "nan"])
def test_a_bad_timeout_is_refused(text):
    with pytest.raises(ValueError, match=r"dstreams\.worker\.timeout is .* such as 30s"):
        context(timeout=text)
