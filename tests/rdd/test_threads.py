"""Jobs from several threads."""

from concurrent.futures import ThreadPoolExecutor
from operator import add

import pytest
from support.faults import wait_until
from support.workers import workers

from dstreams.errors import JobError


def test_threads_get_their_own_results_and_errors(sc):
    def job(n):
        pairs = sc.range(100, numSlices=3).map(lambda i: (i % 2, n // (n % 5)))
        return pairs.reduceByKey(add).collectAsMap()

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(job, n) for n in range(80)]
    for n, future in enumerate(futures):
        if n % 5:
            assert future.result() == dict.fromkeys([0, 1], 50 * (n // (n % 5)))
        else:
            assert isinstance(future.exception(), ZeroDivisionError)


def test_threads_share_one_shuffle_and_one_cache(sc, tally):
    totals = tally.tasks(sc.range(100, numSlices=3), "map").keyBy(bool).reduceByKey(add, 2)
    cached = tally.tasks(totals, "reduce").cache()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: cached.values().sum(), range(24))) == {4950}
    assert tally.take() == dict.fromkeys(["map0", "map1", "map2", "reduce0", "reduce1"], 1)


def test_an_accumulator_adds_up_across_threads(sc):
    total = sc.accumulator(0)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: sc.range(100).foreach(total.add), range(40)))
    assert total.value == 40 * 4950


def blocked(sc, tally):
    def wait(record):
        tally.add("waiting")
        return wait_until(lambda: tally.counts()["go"])

    return sc.range(1, numSlices=1).map(wait)


def test_a_job_passes_one_that_is_blocked(sc, tally):
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(blocked(sc, tally).count)
        wait_until(tally.counts)
        assert sc.range(10, numSlices=4).sum() == 45
        tally.add("go")
        assert slow.result() == 1


def test_stopping_the_context_fails_a_running_job(sc, tally):
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(blocked(sc, tally).count)
        wait_until(tally.counts)
        sc.stop()
        with pytest.raises(JobError, match="stopped during the job"):
            slow.result()
    assert workers() == []
    with pytest.raises(JobError, match="is stopped"):
        sc.range(1).count()
