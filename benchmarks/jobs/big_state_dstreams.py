"""A running sum over many keys, of which each batch changes a few. BigState.java is its twin."""

from itertools import islice
from typing import Any

from protocol import BATCH_SECONDS, MASTER, WORKERS, Settings, checkpoint_folder
from timing import measure

from dstreams import RDD, DStream, SparkContext, StateSpec, StreamingContext


def add_one_value(key: str, value: int, state: Any) -> tuple[str, int]:
    total = (state.getOption() or 0) + value
    state.update(total)
    return key, total


def add_all_values(values: list[int], total: int | None) -> int:
    return sum(values, total or 0)


def initial_state_and_updates(ssc: StreamingContext, settings: Settings) -> tuple[RDD, DStream]:
    sc = ssc.sparkContext
    keys = settings.keys
    initial = sc.parallelize(range(WORKERS), WORKERS).flatMap(
        lambda first: ((f"k{number}", number) for number in range(first, keys, WORKERS))
    )
    with open(settings.input) as file:
        batches = [list(islice(file, WORKERS)) for _ in range(settings.batches)]
    lines = ssc.queueStream([sc.parallelize(batch, WORKERS) for batch in batches])
    return initial, lines.flatMap(lambda line: line.split()).map(lambda key: (key, 1))


def main() -> None:
    settings = Settings.from_command_line()
    ssc = StreamingContext(SparkContext(MASTER), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    initial, updates = initial_state_and_updates(ssc, settings)
    if settings.job == "mapWithState":
        totals = updates.mapWithState(StateSpec.function(add_one_value).initialState(initial))
        measure(ssc, totals, totals.stateSnapshots(), settings)
    else:
        totals = updates.updateStateByKey(add_all_values, initialRDD=initial)
        measure(ssc, totals, totals, settings)


if __name__ == "__main__":
    main()
