"""Jobs that are restarted at random give what uninterrupted ones, or naive models, give."""

import contextlib
import tempfile
from operator import add, itemgetter, sub

import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from restart.lives import Crash, crash_at, life
from support.streams import batches_of, grouped, pairs, running_sum

from dstreams import StateSpec, agg

SCHEMA = {"key": pl.String, "value": pl.Int64}


def count_until_idle(key, value, state):
    if state.isTimingOut():
        return key, "idle", state.get()
    state.update((state.getOption() or 0) + value)
    return key, "seen", state.get()


def states(stream, timeout):
    spec = StateSpec.function(count_until_idle)
    return stream.mapWithState(spec.timeout(timeout) if timeout else spec)


def aggregates(stream):
    totals = stream.toFrames(SCHEMA).runningAggregate(
        "key", n=agg.count(), mean=agg.mean("value"), first=agg.first("value")
    )
    return totals.rows().map(lambda row: tuple(row.values()))


OPERATORS = {
    "window": lambda s, n, slide: s.window(n, slide),
    "reduce": lambda s, n, slide: s.reduceByKeyAndWindow(add, None, n, slide),
    "inverse": lambda s, n, slide: s.reduceByKeyAndWindow(add, sub, n, slide),
    "filtered": lambda s, n, slide: s.countByValueAndWindow(n, slide),
    "count": lambda s, n, slide: s.countByWindow(n, slide),
    "group": lambda s, n, slide: s.groupByKeyAndWindow(n, slide).mapValues(list),
    "nested": lambda s, n, slide: s.window(2, slide).reduceByKeyAndWindow(add, None, n * slide),
    "timeout": lambda s, n, slide: states(s, n),
    "state of a window": lambda s, n, slide: s.window(n, slide).updateStateByKey(running_sum),
    "aggregate": lambda s, n, slide: aggregates(s),
}

# The batches that a life runs, whether the last of them crashes, and its number of partitions.
lives = st.lists(
    st.tuples(st.integers(1, 5), st.booleans(), st.integers(1, 3)), min_size=2, max_size=4
)


@pytest.mark.parametrize("operator", OPERATORS)
@settings(max_examples=8, phases=[Phase.generate])
@given(batches_of(pairs), st.sampled_from([5, 10, 2, 1, 3]), st.integers(1, 3), lives)
def test_restarts_change_nothing(operator, batches, length, slide, lives):
    seen, now = {}, 0
    with tempfile.TemporaryDirectory() as folder:
        for seconds, crashes, partitions in [*lives, (6, False, 2)]:
            with life(folder, now, partitions=partitions) as job, contextlib.suppress(Crash):
                stream = job.queue(batches)
                outputs = job.watch(OPERATORS[operator](stream, length, slide))
                crash_at(stream, crashes and now + seconds)
                job.run(seconds)
            now += seconds
            assert all(seen.setdefault(time, rows) == rows for time, rows in outputs.items())
    with life(None) as job:
        expected = job.watch(OPERATORS[operator](job.queue(batches), length, slide))
        job.run(now)
    assert seen == expected


def sums(records):
    return sorted((key, sum(values)) for key, values in grouped(records).items())


def with_counts(stream, length, slide):
    totals = stream.mapValues(lambda value: complex(value, 1)).reduceByKeyAndWindow(
        add, sub, length, slide, filterFunc=lambda pair: pair[1].imag
    )
    return totals.mapValues(lambda total: int(total.real))


WINDOWS = {
    "window": lambda s, length, slide: s.window(length, slide).reduceByKey(add),
    "reduce": OPERATORS["reduce"],
    "inverse": with_counts,
}

changing_lives = st.lists(
    st.fixed_dictionaries(
        {
            "downtime": st.sampled_from([0, 0, 1, 3, 7, 1000]),
            "batches": st.integers(1, 7),
            "interval": st.sampled_from([1, 1, 2, 3]),
            "slides": st.sampled_from([1, 1, 2]),
            "length": st.sampled_from([36, 12, 6]),
            "crashes": st.booleans(),
        }
    ),
    min_size=2,
    max_size=4,
)


@pytest.mark.parametrize("kind", WINDOWS)
@settings(max_examples=20, phases=[Phase.generate])
@given(changing_lives)
def test_windows_across_downtime_and_new_intervals_lengths_and_slides(kind, lives):
    """A window holds the committed batches inside it, but for those an earlier one let go."""
    fed, now, let_go = {}, 0, 0
    batches = [[("ab"[n % 2], 2**n), (f"only {n}", 1)] for n in range(45)]
    with tempfile.TemporaryDirectory() as folder:
        for plan in lives:
            now += plan["downtime"]
            interval, length = plan["interval"], plan["length"]
            end = now + plan["batches"] * interval
            crash = plan["crashes"] and end - end % interval
            with life(folder, now, interval=interval) as job, contextlib.suppress(Crash):
                stream = job.queue(batches)
                crash_at(stream, crash)
                inputs = job.watch(stream, "input")
                shown = job.watch(WINDOWS[kind](stream, length, plan["slides"] * interval))
                job.run(end - now)
            now = end
            assert not inputs.keys() & fed.keys()
            fed.update(inputs)
            for time, totals in shown.items():
                let_go = max(let_go, time - length)
                assert totals == sums(r for t in fed if let_go < t <= time for r in fed[t])
    taken = [batch for _, batch in sorted(fed.items()) if batch]
    assert taken == [sorted(batch) for batch in batches[: len(taken)]]


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("kind", WINDOWS)
def test_a_long_window_over_a_sliding_one_from_any_first_second(kind, start):
    with life(None, start) as job:
        seen = job.watch(WINDOWS[kind](job.queue([[("a", 1)]] * 12).window(2, 2), 10, 2))
        job.run(12)
    assert list(seen.values()) == [[("a", n)] for n in (2, 4, 6, 8, 10, 10)]


@settings(max_examples=20, phases=[Phase.generate])
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0, 2, 100]),
            st.sampled_from([None, 1, 3, 6]),
            st.integers(1, 3),
            batches_of(pairs, 5),
        ),
        min_size=2,
        max_size=4,
    )
)
def test_timeouts_that_are_added_changed_and_removed(lives):
    """A timeout that is added counts from the first batch that has it."""
    totals, touched, now = {}, {}, 0
    with tempfile.TemporaryDirectory() as folder:
        for downtime, timeout, partitions, batches in lives:
            now += downtime
            fed = dict(enumerate(batches, now + 1))
            with life(folder, now, partitions=partitions) as job:
                seen = job.watch(states(job.timed(fed), timeout))
                job.run(len(batches))
            now += len(batches)
            for time, rows in seen.items():
                expected = []
                touched = {key: touched.get(key, time) for key in totals}
                for key, value in fed.get(time, []):
                    totals[key], touched[key] = totals.get(key, 0) + value, time
                    expected.append((key, "seen", totals[key]))
                for key in [k for k in totals if timeout and time - touched[k] > timeout]:
                    expected.append((key, "idle", totals.pop(key)))
                touched = {key: touched[key] for key in totals if timeout}
                assert rows == sorted(expected)


@pytest.mark.parametrize("downtime", [0, 1, 2, 5, 1000])
def test_a_tumbling_window_shows_each_record_once_across_downtime(tmp_path, downtime):
    shown, now = [], 0
    for seconds in (1, 4, 2, 9):
        with life(tmp_path, now) as job:
            seen = job.watch(job.queue([[n] for n in range(10)]).window(3, 3))
            job.run(seconds)
        shown += seen.items()
        now += seconds + downtime
    assert [n for _, batch in shown for n in batch] == list(range(10))
    assert shown == sorted(shown, key=itemgetter(0))


def test_a_drain_that_ran_ahead_of_the_clock_is_resumed_at_once(tmp_path):
    batches = [[("a", 1)]] * 52
    with life(tmp_path) as job:
        drained = job.watch(job.queue(batches[:50]).updateStateByKey(running_sum))
        job.ssc.drain()
    with life(tmp_path, 1) as job:
        seen = job.watch(job.queue(batches).updateStateByKey(running_sum))
        job.run(2)
    assert max(drained) == 50
    assert seen == {51: [("a", 51)], 52: [("a", 52)]}


def test_a_drain_with_nothing_new_runs_no_batch(tmp_path):
    for expected in ({2: [1]}, {}, {}):
        with life(tmp_path) as job:
            seen = job.watch(job.queue([[1]]).window(2, 2))
            job.ssc.drain()
        assert seen == expected
