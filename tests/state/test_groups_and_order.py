"""State functions that see a batch's records at once, or a key's records in order of time."""

import random

import pytest
from restart.lives import life

from dstreams import StateSpec
from dstreams.errors import CheckpointError


def collected(stream):
    rows = []
    stream.foreachRDD(lambda rdd: rows.extend(rdd.collect()))
    return rows


def note_group(key, values, state):
    if not state.isTimingOut():
        state.update((state.getOption() or 0) + 1)
    return key, state.get(), values


def test_a_group_has_the_values_of_one_batch_in_their_order(tmp_path):
    with life(tmp_path) as job:
        pairs = job.timed({1: [("a", 3), ("b", None), ("a", 1), ("a", 2)], 2: [("a", 4)]})
        seen = job.watch(pairs.mapWithState(StateSpec.groups(note_group).timeout(1)))
        job.run(4)
    assert seen == {
        1: [("a", 1, [3, 1, 2]), ("b", 1, [None])],
        2: [("a", 2, [4])],
        3: [("b", 1, [])],
        4: [("a", 2, [])],
    }


def test_groups_in_time_order(tmp_path):
    spec = StateSpec.groups(lambda key, values, state: (values, state.eventTime()))
    with life(tmp_path) as job:
        pairs = job.timed({1: [("a", 7), ("a", 3)], 2: [("a", 5), ("a", 20)]})
        timed = pairs.withWatermark(lambda pair: pair[1], 10, maxAhead=None)
        rows = collected(timed.mapWithState(spec.inEventTimeOrder()))
        job.run(2)
    assert rows == [([3, 5, 7], 7)]


GAP, REMINDER = 6, 4


def follow(key, value, state):
    if state.isTimingOut():
        return key, "end", state.get()
    state.update([*(state.getOption() or []), value])
    if value[1] % 3 == 0:
        state.setEventTimer(state.eventTime() + REMINDER)
    return key, "record", value


def followed(records):
    """What `follow` emits for one key, whatever the batches are."""
    rows, held, reminder, end = [], [], None, None
    for value in [*sorted(records, key=lambda value: value[0]), (10**6, None)]:
        if reminder is not None and reminder <= value[0]:
            rows.append(("reminder", reminder))
            reminder = None
        if held and end < value[0]:
            rows.append(("end", held))
            held = []
        if value[1] is None:
            return rows
        rows.append(("record", value))
        held, end = [*held, value], value[0] + GAP
        if value[1] % 3 == 0:
            reminder = value[0] + REMINDER
    raise AssertionError


@pytest.mark.parametrize("memory", ["512m", "16k"])
def test_each_key_sees_records_timers_and_timeouts_in_order_of_time(tmp_path, memory):
    rng = random.Random(1)
    batches = {
        second: [(rng.randrange(25), (20 * second + rng.randrange(-30, 1), n)) for n in range(80)]
        for second in range(1, 7)
    }
    batches[7] = [("last", (1000, 1))]
    spec = StateSpec.function(follow).timeout(GAP, eventTime=True).inEventTimeOrder()
    spec.onTimer(lambda key, name, state: (key, "reminder", state.eventTime()))
    rows, late = [], []
    for at, partitions in [(0, 2), (3, 3), (6, 3)]:
        settings = {"spark.python.worker.memory": memory}
        with life(tmp_path, at, partitions=partitions, settings=settings) as job:
            timed = job.timed(batches).withWatermark(lambda pair: pair[1][0], 8, maxAhead=None)
            seen = (
                collected(timed.mapWithState(spec, name="visits")),
                collected(timed.lateRecords()),
            )
            job.run(3)
        rows += seen[0]
        late += seen[1]
    assert late
    on_time = [pair for batch in batches.values() for pair in batch]
    for pair in late:
        on_time.remove(pair)
    for key in range(25):
        expected = followed([value for its_key, value in on_time if its_key == key])
        assert [tuple(rest) for its_key, *rest in rows if its_key == key] == expected


def test_waiting_records_are_not_lost_when_the_option_is_taken_away(tmp_path):
    def run(at, spec):
        with life(tmp_path, at) as job:
            timed = job.timed({1: [("a", 1)]}).withWatermark(lambda pair: pair[1], 10)
            collected(timed.mapWithState(spec, name="visits"))
            job.run(1)

    run(0, StateSpec.function(follow).inEventTimeOrder())
    with pytest.raises(CheckpointError, match="visits-waiting"):
        run(1, StateSpec.function(follow))


def test_time_order_needs_a_watermark(tmp_path):
    with life(tmp_path) as job, pytest.raises(TypeError, match="withWatermark"):
        job.timed({}).mapWithState(StateSpec.function(follow).inEventTimeOrder())
