"""The visits job with `mapWithState`, timed from starting the workers to their end."""

import time
from typing import Any

from protocol import BATCH_SECONDS, MASTER, Digest, Settings, checkpoint_folder, combine, report
from visits import Visit, extend, tally, user_and_time

from dstreams import SparkContext, StateSpec, StreamingContext


def track(user: str, now: int, state: Any) -> tuple[str, Visit]:
    visit = extend(state.getOption(), now)
    state.update(visit)
    return user, visit


def main() -> None:
    settings = Settings.from_command_line()
    digests: list[Digest] = []
    start = time.perf_counter()
    ssc = StreamingContext(SparkContext(MASTER), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    lines = ssc.textFileStream(settings.input, maxFilesPerBatch=settings.files_per_batch)
    visits = lines.map(user_and_time).mapWithState(StateSpec.function(track))
    tallies = visits.mapPartitions(lambda outputs: [tally(outputs)])
    tallies.foreachRDD(lambda rdd: digests.extend(rdd.collect()))
    ssc.drain(stopSparkContext=True)
    report(time.perf_counter() - start, combine(digests))


if __name__ == "__main__":
    main()
