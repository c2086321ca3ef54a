from itertools import islice

from benchmarks.jobs.protocol import WORKERS, Settings
from benchmarks.jobs.scripts import context, measure, running_sum
from dstreams import StateSpec


def add_one_value(key, value, state):
    total = (state.getOption() or 0) + value
    state.update(total)
    return key, total


def initial_state_and_updates(ssc, settings):
    sc = ssc.sparkContext
    keys = settings.keys
    initial = sc.parallelize(range(WORKERS), WORKERS).flatMap(
        lambda first: ((f"k{number}", number) for number in range(first, keys, WORKERS))
    )
    with open(settings.input) as file:
        batches = [list(islice(file, WORKERS)) for _ in range(settings.batches)]
    lines = ssc.queueStream([sc.parallelize(batch, WORKERS) for batch in batches])
    return initial, lines.flatMap(lambda line: line.split()).map(lambda key: (key, 1))


if __name__ == "__main__":
    settings, ssc = Settings.from_command_line(), context()
    initial, updates = initial_state_and_updates(ssc, settings)
    if settings.every_key:
        totals = updates.updateStateByKey(running_sum, initialRDD=initial)
        measure(ssc, totals, totals, settings)
    else:
        totals = updates.mapWithState(StateSpec.function(add_one_value).initialState(initial))
        measure(ssc, totals, totals.stateSnapshots(), settings)
