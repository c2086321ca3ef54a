"""Keyed state against plain dicts."""

import copy
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.streams import Job, batches_of, grouped, outputs, pairs

from dstreams import StateSpec

initial_states = st.dictionaries(st.sampled_from("abz"), st.lists(st.integers(0, 3), max_size=2))


def keep_recent(values, state):
    """Changes its state in place, also for idle keys, and removes a key that runs out."""
    state = [] if state is None else state
    state += values
    if not values:
        del state[:1]
    return state or None


def updated_states(batches, function, initial):
    states, expected = copy.deepcopy(initial), {}
    for number, batch in enumerate(batches, 1):
        arrived = grouped(batch)
        states = {k: function(arrived.get(k, []), states.get(k)) for k in {*states, *arrived}}
        states = {key: state for key, state in states.items() if state is not None}
        expected[number] = sorted(copy.deepcopy(states).items())
    return expected


def obey(key, value, state):
    """Removes the state, only reads it or extends it in place, depending on the value."""
    before = copy.copy(state.getOption())
    if state.isTimingOut():
        return key, "timeout", before
    if value < -3:
        state.remove()
    elif value > 0:
        held = state.get() if state.exists() else []
        held.append(value)
        state.update(held)
    return None if value == 0 else (key, value, before)


def obeyed(batches, initial, timeout):
    states, touched = copy.deepcopy(initial), dict.fromkeys(initial, 1)
    emitted, snapshots = {}, {}
    for number, batch in enumerate(batches, 1):
        results = []
        for key, value in batch:
            results += [(key, value, states.get(key))] if value else []
            touched[key] = number
            if value < -3:
                states.pop(key, None)
            elif value > 0:
                states[key] = [*states.get(key, []), value]
        idle = [key for key in states if timeout and number - touched[key] > timeout]
        results += [(key, "timeout", states.pop(key)) for key in idle]
        emitted[number], snapshots[number] = by_key(results), sorted(states.items())
    return emitted, snapshots


def by_key(records):
    return sorted(records, key=lambda record: record[0])


def recalled(stream, count, arrange):
    """Each remembered batch, read after the last has run."""
    return {n: arrange(rdd.collect()) for n, rdd in enumerate(stream.slice(1, count), 1)}


def check_update_state(sc, batches, initial, partitions):
    expected = updated_states(batches, keep_recent, initial)
    with Job(sc) as job:
        job.ssc.remember(len(batches))
        states = job.queue(batches).updateStateByKey(keep_recent, partitions, list(initial.items()))
        seen = job.watch(states)
        job.run(len(batches))
        assert seen == expected
        assert recalled(states, len(batches), sorted) == expected


def check_map_with_state(sc, batches, initial, timeout, partitions, checkpoint=None):
    emitted, snapshots = obeyed(batches, initial, timeout)
    spec = StateSpec.function(obey).numPartitions(partitions)
    spec = spec.initialState(sc.parallelize(initial.items()))
    with Job(sc) as job:
        if checkpoint:
            job.ssc.checkpoint(checkpoint)
        job.ssc.remember(len(batches))
        mapped = job.queue(batches).mapWithState(spec.timeout(timeout) if timeout else spec)
        states = mapped.stateSnapshots()
        seen = job.watch(mapped, by_key), job.watch(mapped, by_key), job.watch(states)
        job.run(len(batches))
        assert seen == (emitted, emitted, snapshots)
        assert recalled(mapped, len(batches), by_key) == emitted
        assert recalled(states, len(batches), sorted) == snapshots


def bulky_batches(seed, count=30):
    """Bursts and lulls of long keys, so that the log is replaced by snapshots several times."""
    draw = random.Random(seed)
    return [
        [(f"{draw.randrange(300):0>400}", draw.randint(-5, 5)) for _ in range(size)]
        for size in draw.choices([0, 20, 500], k=count)
    ]


@given(batches_of(pairs), initial_states, st.integers(1, 3))
def test_update_state_by_key(inline, batches, initial, partitions):
    check_update_state(inline, batches, initial, partitions)


@settings(max_examples=60)
@given(batches_of(pairs), initial_states, st.sampled_from([None, 1, 2, 2.5, 4]), st.integers(1, 3))
def test_map_with_state(inline, batches, initial, timeout, partitions):
    check_map_with_state(inline, batches, initial, timeout, partitions)


def test_update_state_by_key_across_snapshots_of_the_log(sc):
    check_update_state(sc, bulky_batches(0), {"initial": [1, 2]}, 3)


@pytest.mark.parametrize("timeout", [None, 2])
@pytest.mark.parametrize("is_durable", [False, True])
def test_map_with_state_across_snapshots_of_the_log(sc, tmp_path, timeout, is_durable):
    checkpoint = tmp_path if is_durable else None
    check_map_with_state(sc, bulky_batches(1), {"initial": [1]}, timeout, 3, checkpoint)


def test_a_state_that_is_equal_but_not_alike_is_stored(inline):
    states = [1, 1.0, True, 0.0, -0.0, 0, False, "", b"", (), (1,), (1.0,), (b"x",), b"\x80", [1]]
    batches = [[("k", state)] for state in states]
    updated = outputs(inline, batches, lambda s: s.updateStateByKey(lambda new, _: new[0]))
    spec = StateSpec.function(lambda key, value, state: state.update(value))
    mapped = outputs(inline, batches, lambda s: s.mapWithState(spec).stateSnapshots())
    assert repr(list(updated.values())) == repr(list(mapped.values())) == repr(batches)


def test_an_output_cannot_change_the_state_that_it_reads(inline):
    def build(stream):
        states = stream.updateStateByKey(lambda new, old: (old or []) + new)
        states.foreachRDD(lambda rdd: rdd.foreach(lambda pair: pair[1].clear()))
        return states

    assert outputs(inline, [[("k", 1)], [("k", 2)]], build) == {1: [("k", [1])], 2: [("k", [1, 2])]}


def test_equal_keys_share_their_state(sc):
    batches = [[(1, 1), ((None, 2), 1)], [(1.0, 1), ((None, 2.0), 1)], [(True, 1)]]
    seen = outputs(
        sc, batches, lambda s: s.updateStateByKey(lambda new, n: len(new) + (n or 0), 5), 0, dict
    )
    assert seen[3] == {1: 3, (None, 2): 2}


def test_what_is_emitted_does_not_depend_on_how_the_input_is_partitioned(inline):
    def append(key, value, state):
        state.update(state.getOption() or [])
        state.get().append(value)
        return state.get()

    def emitted(partitions):
        with Job(inline) as job:
            stream = job.queue([[("k", n) for n in range(4)]], partitions)
            seen = job.watch(stream.mapWithState(StateSpec.function(append)), list)
            job.run(1)
        return seen

    assert emitted(1) == emitted(2)
