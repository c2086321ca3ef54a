"""State stays exact when workers die or blocks are lost."""

import random

import pytest
from support.faults import ballast
from support.streams import Job, add_to_state, grouped, outputs, running_sum
from support.workers import kill_workers

from dstreams import SparkConf, SparkContext, StateSpec
from dstreams.errors import DamagedDataError

BATCHES = [[(n % 6, 100 * number + n) for n in range(24)] for number in range(1, 9)]


def values_so_far(number, length=100):
    batches = BATCHES[max(0, number - length) : number]
    return sorted(grouped(pair for batch in batches for pair in batch).items())


def scrambled(records):
    records = list(records)
    random.SystemRandom().shuffle(records)
    return records


def with_update_state(stream, hazard):
    def extend(values, state):
        state = state or []
        for value in values:
            state.append(value)
            hazard(value)
        return state

    return stream.updateStateByKey(extend)


def with_map_with_state(stream, hazard):
    def append(key, value, state):
        if not state.exists():
            state.update([])
        state.get().append(value)
        hazard(value)

    return stream.mapWithState(StateSpec.function(append)).stateSnapshots()


@pytest.mark.parametrize("is_durable", [False, True])
@pytest.mark.parametrize("keep", [with_update_state, with_map_with_state])
def test_a_kill_amid_changes_in_place(sc, tally, tmp_path, keep, is_durable):
    def hazard(value):
        if value in (110, 415, 416, 823):
            tally.die_once(value)

    with Job(sc) as job:
        if is_durable:
            job.ssc.checkpoint(tmp_path)
        seen = job.watch(keep(job.queue(BATCHES), hazard))
        job.run(8)
    assert seen == {number: values_so_far(number) for number in range(1, 9)}
    assert tally.take() == {"died": 4}


@pytest.mark.parametrize("keep", [with_update_state, with_map_with_state])
def test_a_kill_after_a_random_map_and_a_repartition(sc, tally, keep):
    def hazard(value):
        if value in (215, 610):
            tally.die_once(value)

    def dying(pair):
        if pair[1] == 412:
            tally.die_once("map")
        return pair

    def build(stream):
        return keep(stream.mapPartitions(scrambled).repartition(3).map(dying), hazard)

    seen = outputs(sc, BATCHES, lambda stream: build(stream).mapValues(sorted))
    assert seen == {number: values_so_far(number) for number in range(1, 9)}
    assert tally.take() == {"died": 3}


def test_a_kill_amid_an_inverse_that_works_in_place(sc, tally):
    def extend(values, more):
        values += more
        if len(values) == 12:
            tally.die_once("adding")
        return values

    def drop(values, oldest):
        del values[: len(oldest)]
        if oldest[0] == 203:
            tally.die_once("subtracting")
        return values

    seen = outputs(
        sc, BATCHES, lambda s: s.mapValues(lambda v: [v]).reduceByKeyAndWindow(extend, drop, 5, 1)
    )
    assert seen == {number: values_so_far(number, 5) for number in range(1, 9)}
    assert tally.take() == {"died": 2}


def test_a_kill_during_a_timeout_call_emits_it_once(sc, tally):
    def expire(key, value, state):
        if not state.isTimingOut():
            return state.update(value)
        if key == 4:
            tally.die_once()
        return key

    spec = StateSpec.function(expire).timeout(2)
    seen = outputs(sc, BATCHES[:1], lambda stream: stream.mapWithState(spec), idle=4)
    assert seen == {1: [], 2: [], 3: [], 4: list(range(6)), 5: []}
    assert tally.take() == {"died": 1}


def test_killing_every_worker_reruns_no_earlier_batch(sc, tally):
    def hazard(value):
        tally.add(value)

    with Job(sc) as job:
        stream = job.queue(BATCHES).map(lambda pair: tally.add(f"map{pair[1]}") or pair)
        states = job.watch(with_map_with_state(stream.cache(), hazard))
        windows = job.watch(stream.groupByKeyAndWindow(5, 1).mapValues(list))
        for _ in range(2):
            job.run(3)
            kill_workers()
        job.run(2)
    assert (states[8], windows[8]) == (values_so_far(8), values_so_far(8, 5))
    assert set(tally.take().values()) == {1}


@pytest.mark.parametrize("kill_at", [4, 5, 7])
def test_a_kill_while_a_snapshot_is_written_in_slices(sc, kill_at):
    """Four rewrites of 4 MB start a snapshot, which the small batches after them continue."""

    def keys_of(number):
        return [(key, number) for key in range(4000 if number <= 3 else 400 if number == 4 else 5)]

    def note(key, number, state):
        if not state.isTimingOut():
            state.update((number, f"{key:0>1000}"))
        return key if state.isTimingOut() else None

    with Job(sc) as job:
        spec = StateSpec.function(note).numPartitions(1).timeout(7)
        mapped = job.generate(keys_of).mapWithState(spec)
        timeouts = job.watch(mapped, len)
        states = job.watch(mapped.stateSnapshots().mapValues(lambda state: state[0]), dict)
        job.run(kill_at)
        kill_workers()
        job.run(10 - kill_at)
        kill_workers()
        job.run(2)
    assert states[10] == {key: number for number in range(1, 11) for key, _ in keys_of(number)}
    assert {number: count for number, count in timeouts.items() if count} == {11: 3600, 12: 395}


def test_state_is_rolled_back_when_its_input_is_replayed(scratch, tally):
    def tagged(pair):
        return random.SystemRandom().randrange(3), ballast(f"record{pair[1]}")

    def count(key, value, state):
        if value.startswith("<record2") and tally.is_first("loss"):
            scratch.delete("record200")
        return add_to_state(key, 1, state)

    with SparkContext("local[1]", conf=SparkConf().set("spark.local.dir", scratch.root)) as sc:
        spec = StateSpec.function(count).numPartitions(3)
        seen = outputs(
            sc, BATCHES[:3], lambda s: s.map(tagged).mapWithState(spec).stateSnapshots(), 0, dict
        )
    assert [sum(counts.values()) for counts in seen.values()] == [24, 48, 72]


def test_a_damaged_log_is_an_error_and_not_an_empty_state(sc, scratch):
    with Job(sc) as job:
        job.watch(job.queue([[("<key>", 1)]]).updateStateByKey(running_sum))
        job.run(1)
        scratch.flip_a_byte("key")
        kill_workers()
        with pytest.raises(DamagedDataError, match="damaged"):
            job.run(1)
