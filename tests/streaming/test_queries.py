"""Several queries on one runtime."""

import pytest
from support.faults import wait_until

from dstreams import ManualClock, StreamingContext
from dstreams.streaming.clocks import SystemClock
from dstreams.streaming.events import Events
from dstreams.streaming.query import Query


def summing(sc, clock, numbers, folder):
    ssc, seen = StreamingContext(sc, 0.05), []
    pairs = ssc.queueStream([[("sum", number)] for number in numbers])
    sums = pairs.updateStateByKey(lambda new, old: sum(new) + (old or 0))
    sums.foreachRDD(lambda rdd: seen.extend(rdd.values().collect()))
    query = Query(
        sc,
        ssc.graph,
        clock.now,
        has_manual_clock=isinstance(clock, ManualClock),
        checkpoint=str(folder),
        events=Events(),
    )
    query.open(is_draining=False)
    clock.drive(query)
    return query, seen


def test_one_query_goes_on_when_another_stops(sc, tmp_path):
    clock = ManualClock()
    first, small = summing(sc, clock, [1, 2, 3], tmp_path / "first")
    second, large = summing(sc, clock, [10, 20, 30], tmp_path / "second")
    clock.advance(0.1)
    first.stop(gracefully=False)
    clock.advance(0.05)
    second.stop(gracefully=False)
    assert (small, large) == ([1, 3], [10, 30, 60])


@pytest.mark.parametrize("context", ["sc", "inline"])
def test_queries_run_in_threads_of_their_own(context, request, tmp_path):
    sc = request.getfixturevalue(context)
    first, small = summing(sc, SystemClock(), [1, 2, 3], tmp_path / "first")
    second, large = summing(sc, SystemClock(), [10, 20, 30], tmp_path / "second")
    try:
        wait_until(lambda: len(small) >= 3 and len(large) >= 3)
    finally:
        first.stop(gracefully=False)
        second.stop(gracefully=False)
    assert first.wait(0)
    assert second.wait(0)
    assert (small[:3], large[:3]) == ([1, 3, 6], [10, 30, 60])
