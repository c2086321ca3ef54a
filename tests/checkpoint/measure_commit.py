"""Prints what a batch and a restart cost with each kind of checkpoint. Not run by default.

pytest -s tests/checkpoint/measure_commit.py
"""

import time
from collections import Counter
from statistics import median

import pytest
from support.streams import Job, add_to_state

from dstreams import StateSpec

BATCHES = 60


def begin(job, location, keys):
    job.ssc.checkpoint(location, resume=True)
    pairs = job.generate(lambda number: [(f"key {i}", 1) for i in range(keys)])
    pairs.mapWithState(StateSpec.function(add_to_state)).foreachRDD(lambda rdd: None)
    job.run(1)


def milliseconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return 1000 * (time.perf_counter() - start)


@pytest.mark.parametrize("keys", [100, 100_000])
@pytest.mark.parametrize("store", ["folder", "s3"])
def test_cost(sc, s3, tmp_path, store, keys):
    location = {"folder": tmp_path, "s3": s3.url}[store]
    with Job(sc) as job:
        begin(job, location, keys)
        s3.requests.clear()
        batch = median(milliseconds(job.clock.advance, 1) for _ in range(BATCHES))
        requests = Counter(verb for verb, _ in s3.requests)
    with Job(sc) as job:
        restart = milliseconds(begin, job, location, keys)
    each = {verb: round(count / BATCHES, 1) for verb, count in requests.items()}
    print(f"\n{store}, {keys} keys: batch {batch:.1f} ms {each}, restart {restart:.0f} ms")
