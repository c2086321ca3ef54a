"""Every window operation against slices of a list of batches."""

from collections import Counter
from operator import add, sub

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.streams import Job, batches_of, grouped, outputs, pairs

# A length and a slide. Short and long windows take different paths, and some leave gaps.
shapes = st.one_of(
    st.tuples(st.integers(1, 6), st.integers(1, 4)),
    st.tuples(st.integers(5, 20), st.integers(1, 3)),
)
streams = batches_of(pairs, 24)
STEADY = [[("abc"[n % 3], n), ("a", 1)] for n in range(30)]


def windows(batches, length, slide, unit=1):
    """The records of each window, from and to a dict by batch number."""
    return {
        end: [r for n in range(end - length + unit, end + 1, unit) for r in batches.get(n, [])]
        for end in batches
        if end % slide == 0
    }


def numbered(batches, idle):
    return dict(enumerate(batches + [[]] * idle, 1))


def each(function, contents):
    return {number: function(records) for number, records in contents.items()}


def sums(records):
    return sorted((key, sum(values)) for key, values in grouped(records).items())


def uses_inverse(length, slide):
    return length >= 5 * slide


def keys_so_far(batches, number):
    return {key for batch in batches[:number] for key, _ in batch}


@given(streams, shapes)
def test_window_keeps_the_order_of_records(inline, batches, shape):
    seen = outputs(inline, batches, lambda s: s.window(*shape), 4, list)
    assert seen == windows(numbered(batches, 4), *shape)


@given(streams, shapes)
@example(STEADY * 5, (70, 1))
def test_reduce_without_an_inverse_keeps_the_order_of_values(inline, batches, shape):
    def build(stream):
        return stream.mapValues(lambda v: [v]).reduceByKeyAndWindow(list.__iadd__, None, *shape)

    contents = windows(numbered(batches, 4), *shape)
    assert outputs(inline, batches, build, 4, dict) == each(grouped, contents)


@given(streams, shapes)
@example(STEADY, (11, 2))
def test_reduce_with_an_inverse_keeps_expired_keys_in_long_windows(inline, batches, shape):
    expected = each(sums, windows(numbered(batches, 8), *shape))
    if uses_inverse(*shape):
        for n, totals in expected.items():
            expected[n] = sums([*totals, *((key, 0) for key in keys_so_far(batches, n))])
    seen = outputs(inline, batches, lambda s: s.reduceByKeyAndWindow(add, sub, *shape, 3), 8)
    assert seen == expected


@given(streams, shapes)
def test_a_filter_drops_expired_keys(inline, batches, shape):
    batches = [[(key, abs(value) + 1) for key, value in batch] for batch in batches]

    def build(stream):
        return stream.reduceByKeyAndWindow(add, sub, *shape, filterFunc=lambda pair: pair[1])

    assert outputs(inline, batches, build, 8) == each(sums, windows(numbered(batches, 8), *shape))


@given(streams, shapes)
def test_group_by_key_and_window(inline, batches, shape):
    expected = each(grouped, windows(numbered(batches, 6), *shape))
    if uses_inverse(*shape):
        for n, groups in expected.items():
            expected[n] = {key: groups.get(key, []) for key in keys_so_far(batches, n)}
    seen = outputs(
        inline, batches, lambda s: s.groupByKeyAndWindow(*shape).mapValues(list), 6, dict
    )
    assert seen == expected


@settings(max_examples=25)
@given(batches_of(st.integers(0, 3), 20), shapes)
def test_counts_and_reductions_without_keys(inline, batches, shape):
    contents = windows(numbered(batches, 6), *shape)
    with Job(inline) as job:
        stream = job.queue(batches)
        counts = job.watch(stream.countByWindow(*shape))
        totals = job.watch(stream.reduceByWindow(add, sub, *shape))
        largest = job.watch(stream.reduceByWindow(max, None, *shape))
        by_value = job.watch(stream.countByValueAndWindow(*shape), dict)
        job.run(len(batches) + 6)
    present = {
        n: r for n, r in contents.items() if r or (uses_inverse(*shape) and any(batches[:n]))
    }
    nothing = {number: [] for number in contents}
    assert counts == nothing | each(lambda records: [len(records)], present)
    assert totals == nothing | each(lambda records: [sum(records)], present)
    assert largest == each(lambda records: sorted(records)[-1:], contents)
    assert by_value == each(Counter, contents)


@given(streams, st.tuples(st.integers(1, 4), st.integers(1, 3)), shapes, st.booleans())
def test_a_window_of_windows(inline, batches, inner, multiples, is_reduced):
    outer = [multiple * inner[1] for multiple in multiples]

    def build(stream):
        first = stream.window(*inner)
        return first.reduceByKeyAndWindow(add, None, *outer) if is_reduced else first.window(*outer)

    contents = windows(windows(numbered(batches, 6), *inner), *outer, unit=inner[1])
    assert outputs(inline, batches, build, 6) == each(sums if is_reduced else sorted, contents)


@given(streams, shapes)
def test_state_over_a_window(inline, batches, shape):
    def build(stream):
        return stream.window(*shape).updateStateByKey(lambda new, old: sum(new) + (old or 0))

    everything, expected = [], {}
    for number, records in windows(numbered(batches, 3), *shape).items():
        everything += records
        expected[number] = sums(everything)
    assert outputs(inline, batches, build, 3) == expected


@pytest.mark.parametrize("inverse", [None, sub])
@pytest.mark.parametrize("shape", [(3, 2), (18, 1)])
def test_windows_on_processes_stay_readable(sc, tmp_path, inverse, shape):
    expected = each(sums, windows(numbered(STEADY, 0), *shape))
    with Job(sc) as job:
        job.ssc.checkpoint(tmp_path)
        job.ssc.remember(30)
        totals = job.queue(STEADY).reduceByKeyAndWindow(add, inverse, *shape)
        seen = job.watch(totals)
        job.run(30)
        assert seen == expected
        assert [sorted(rdd.collect()) for rdd in totals.slice(1, 30)] == list(expected.values())


def test_a_short_window_empties_without_a_checkpoint_folder(sc):
    seen = outputs(sc, [[("a", 1)]] * 3, lambda s: s.reduceByKeyAndWindow(add, None, 2, 1), 2)
    assert list(seen.values()) == [[("a", 1)], [("a", 2)], [("a", 2)], [("a", 1)], []]


def test_each_batch_is_computed_once_for_all_its_windows(sc, tally):
    seen = outputs(sc, [[1], [2], [3]], lambda s: s.map(lambda n: tally.add(n) or n).window(3), 3)
    assert seen[3] == [1, 2, 3]
    assert tally.take() == {"1": 1, "2": 1, "3": 1}


@pytest.mark.parametrize("shape", [(1.5, 1), (2, 0.5), (0, 1), (2, -1)])
def test_a_window_must_be_a_positive_multiple_of_the_batch(inline, shape):
    with Job(inline) as job, pytest.raises(ValueError, match=r"The (window|slide)"):
        job.queue([]).window(*shape)
