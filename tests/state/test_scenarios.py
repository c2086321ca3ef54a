"""Faults that users of other stream processors have met with keyed state."""

import pytest
from support.faults import bytes_under
from support.streams import Job, add_to_state, outputs, running_sum
from support.workers import workers

from dstreams import StateSpec


def test_a_key_that_never_had_state_does_not_time_out(sc):
    spec = StateSpec.function(lambda key, value, state: (key, state.isTimingOut())).timeout(3)
    with Job(sc) as job:
        mapped = job.queue([[("a", 1)]]).mapWithState(spec)
        calls, states = job.watch(mapped), job.watch(mapped.stateSnapshots())
        job.run(8)
    assert list(calls.values()) == [[("a", False)], *[[]] * 7]
    assert list(states.values()) == [[]] * 8


def test_one_off_keys_that_time_out_leave_nothing_behind(sc, tmp_path):
    with Job(sc) as job:
        job.ssc.checkpoint(tmp_path)
        keys = job.generate(lambda n: range(100_000 if n == 2 else 0))
        spec = StateSpec.function(add_to_state).timeout(3)
        states = keys.map(lambda n: (f"visitor-{n:0>200}", 1)).mapWithState(spec).stateSnapshots()
        sizes = job.watch(states.count(), sum)

        def memory():
            return sum(worker.memory_info().rss for worker in workers())

        job.run(1)
        idle = memory()
        job.run(1)
        full, logged = memory(), bytes_under(tmp_path)
        job.run(8)
        assert list(sizes.values()) == [0, *[100_000] * 4, *[0] * 5]
        assert bytes_under(tmp_path) < logged / 100
        assert memory() - idle < (full - idle) / 2


@pytest.mark.parametrize("kind", ["updateStateByKey", "mapWithState"])
@pytest.mark.parametrize("output", ["pprint", "no action"])
def test_state_advances_although_no_output_reads_it(sc, capsys, kind, output):
    with Job(sc) as job:
        stream = job.queue([[(key, 1) for key in range(20)]] * 3)
        if kind == "updateStateByKey":
            shown = states = stream.updateStateByKey(running_sum, 4)
        else:
            shown = stream.mapWithState(StateSpec.function(add_to_state).numPartitions(4))
            states = shown.stateSnapshots()
        if output == "pprint":
            shown.pprint(1)
        rdds = []
        states.foreachRDD(rdds.append)
        job.run(3)
        assert rdds[-1].collectAsMap() == dict.fromkeys(range(20), 3)
    assert capsys.readouterr().out.count("...") == (3 if output == "pprint" else 0)


def test_a_state_function_runs_once_however_many_outputs_read_it(sc, tally):
    def count(key, value, state):
        tally.add(key)
        return add_to_state(key, value, state)

    with Job(sc) as job:
        mapped = job.queue([[("a", 1), ("b", 1)], [("a", 1)]]).mapWithState(
            StateSpec.function(count)
        )
        for stream in (mapped, mapped.count(), mapped.stateSnapshots(), mapped.window(2)):
            job.watch(stream)
        job.run(4)
    assert tally.take() == {"a": 2, "b": 1}


def stop(*arguments):
    raise StopIteration


@pytest.mark.parametrize(
    "build",
    [
        lambda s: s.map(stop),
        lambda s: s.transform(lambda rdd: stop()),
        lambda s: s.updateStateByKey(stop),
        lambda s: s.mapWithState(StateSpec.function(stop)),
        lambda s: s.reduceByKeyAndWindow(max, stop, 5, 1),
        lambda s: s.reduceByKeyAndWindow(max, min, 5, 1, filterFunc=stop),
    ],
)
def test_stop_iteration_in_a_stream_is_an_error(inline, build):
    with pytest.raises((RuntimeError, StopIteration)) as caught:
        outputs(inline, [[("a", 1)]], build, idle=6)
    assert "not committed" in caught.value.__notes__[-1]
