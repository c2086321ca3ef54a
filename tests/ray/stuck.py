"""Frozen and slow workers on two nodes.

python tests/support/ray_sandbox.py pytest tests/ray/stuck.py
"""

import os
import signal
import time
from operator import add

import pytest
from support.faults import wait_until
from support.ray_nodes import Cluster

from dstreams import SparkConf, SparkContext

pytestmark = pytest.mark.filterwarnings("default")


@pytest.fixture(scope="module")
def sc():
    with Cluster() as cluster:
        for node in [cluster.add(), cluster.add()]:
            node.wait_until_up()
        conf = SparkConf().set("spark.local.dir", cluster.local)
        conf.set("dstreams.worker.timeout", "2s").set("dstreams.task.warnAfter", "2s")
        with SparkContext("ray", conf=conf) as context:
            wait_until(lambda: len(context.runtime.driver.workers) == 2)
            yield context


@pytest.fixture(autouse=True)
def nothing_is_left_running():
    """The sandbox sees to that."""


def test_a_slow_task_is_reported_and_runs_once(sc, tally, caplog):
    def charge(n):
        tally.add(str(n))
        time.sleep(3.5 if n == 3 else 0)
        return 0, n

    sc.range(4, numSlices=4).map(lambda _: time.sleep(0.1)).count()
    assert sc.range(4, numSlices=4).map(charge).reduceByKey(add).collect() == [(0, 6)]
    assert tally.take() == dict.fromkeys("0123", 1)
    assert " in charge" in caplog.text


@pytest.mark.parametrize("victim", [os.getpid, os.getppid], ids=["worker", "actor"])
def test_what_freezes_is_replaced(sc, tally, victim):
    def freeze(n):
        if n == 1 and tally.is_first("freeze"):
            os.kill(victim(), signal.SIGSTOP)
        return 0, n

    assert sc.range(4, numSlices=4).map(freeze).reduceByKey(add).collect() == [(0, 6)]
    wait_until(lambda: len(sc.runtime.driver.workers) == 2, 60)
