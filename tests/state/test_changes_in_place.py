"""A function may change its state in place: each call is whole or undone, and its result stays."""

import copy
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from support.streams import Job, batches_of, pairs

from dstreams import StateSpec, sinks

# How a list is held as state, how it is found there, and what is emitted of the state.
SHAPES = [
    (lambda items: items, lambda held: held, lambda held: held),
    (lambda items: (0, items), lambda held: held[1], lambda held: (1, held)),
    (lambda items: {"items": items}, lambda held: held["items"], lambda held: [held["items"]]),
    (lambda items: SimpleNamespace(items=items), lambda held: held.items, vars),
]


class Nowhere(sinks.Sink):
    def write(self, delivery, records):
        pass


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=15)
@given(batches=batches_of(pairs, most=4))
def test_against_a_model_that_copies_everything(inline, shape, batches):
    hold, items_of, shown = shape

    def collect(key, value, state):
        held = state.getOption() or hold([])
        items_of(held).append(value)
        state.remove() if value in (-1, 5) else state.update(held)
        if value < 0:
            raise ValueError(value)
        return key, shown(held)

    states, expected = {}, {}
    for number, batch in enumerate(batches, 1):
        results = []
        for key, value in batch:
            if value >= 0:
                states[key] = [*states.get(key, []), value]
                results.append((key, copy.deepcopy(shown(hold(states[key])))))
            if value == 5:
                del states[key]
        expected[number] = sorted(results, key=lambda pair: pair[0])
    with Job(inline) as job:
        job.ssc.deadLetters(Nowhere())
        mapped = job.queue(batches).mapWithState(StateSpec.function(collect))
        seen = job.watch(mapped, lambda results: sorted(results, key=lambda pair: pair[0]))
        job.run(len(batches))
    assert seen == expected


def test_a_failed_record_sets_no_timer_and_does_not_put_off_the_timeout(inline):
    def step(key, value, state):
        if state.isTimingOut():
            return "timeout"
        state.update(1)
        if value == "bad":
            state.setBatchTimer(state.batchTime() + 1)
            raise ValueError(value)
        return None

    spec = StateSpec.function(step).timeout(2).onTimer(lambda key, name, state: "timer")
    with Job(inline) as job:
        job.ssc.deadLetters(Nowhere())
        seen = job.watch(job.queue([[("a", "good")], [], [("a", "bad")]]).mapWithState(spec))
        job.run(7)
    assert {number: batch for number, batch in seen.items() if batch} == {4: ["timeout"]}


def test_a_batch_timer_fires_before_a_timeout_in_event_time(inline):
    def step(key, record, state):
        if state.isTimingOut():
            return key, "timeout"
        state.update(1)
        return state.setBatchTimer(state.batchTime() + 1)

    spec = StateSpec.function(step).onTimer(lambda key, name, state: (key, "timer"))
    with Job(inline) as job:
        records = job.queue([[("a", -100)], [("b", -10)]], 1).withWatermark(lambda r: r[1], 0)
        seen = job.watch(records.mapWithState(spec.timeout(5, eventTime=True)), list)
        job.run(2)
    assert seen[2] == [("a", "timer"), ("a", "timeout")]
