"""How a drain ends, and what a program is told when it ends too soon."""

import pytest
from support.scripts import run_script
from support.streams import Job

PROGRAM = """
from dstreams import SparkContext, StreamingContext

ssc = StreamingContext(SparkContext("inline"), 3600)
ssc.queueStream([[1]]).pprint()
"""


def test_a_drain_skips_to_the_firing_of_a_long_window(inline):
    with Job(inline) as job:
        times, counts = [], []
        stream = job.queue([[1, 2], [3]])
        stream.foreachRDD(lambda time, rdd: times.append(time.timestamp()))
        stream.countByWindow(86_400, 86_400).foreachRDD(lambda rdd: counts.extend(rdd.collect()))
        job.ssc.drain()
    assert (times, counts) == ([1, 2, 86_400], [3])


@pytest.mark.parametrize(
    ("ending", "remark"), [("", "never called ssc.start()"), ("ssc.start()", "awaitTermination()")]
)
def test_a_forgotten_call_is_named(tmp_path, ending, remark):
    assert remark in run_script(tmp_path, PROGRAM + ending).stderr


@pytest.mark.parametrize("ending", ["ssc.start(); ssc.stop()", "ssc.drain()", "1 / 0"])
def test_other_endings_get_no_remark(tmp_path, ending):
    assert "The program has ended" not in run_script(tmp_path, PROGRAM + ending).stderr
