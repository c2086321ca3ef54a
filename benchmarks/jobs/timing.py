"""Time a DStream job from one batch's output to a later one's, under PySpark or dstreams."""

import time
from typing import Any

from protocol import Digest, Settings, combine, digest_of, report


def flatten(pair: tuple[Any, Any]) -> tuple[Any, ...]:
    key, value = pair
    return (*key, value) if isinstance(key, tuple) else pair


def measure(ssc: Any, output: Any, state: Any, settings: Settings) -> None:
    """Count `output` in every batch, and digest `state` once the clock has stopped."""
    ends: list[float] = []
    digests: list[Digest] = []

    def count(rdd: Any) -> None:
        if len(ends) < settings.batches:
            rdd.count()
            ends.append(time.perf_counter())

    def digest_if_last(rdd: Any) -> None:
        if len(ends) == settings.batches and not digests:
            parts = rdd.map(flatten).mapPartitions(lambda rows: [digest_of(rows)])
            digests.append(combine(parts.collect()))

    output.foreachRDD(count)
    state.foreachRDD(digest_if_last)
    ssc.start()
    while not digests:
        ssc.awaitTerminationOrTimeout(0.5)
    ssc.stop(True, False)

    seconds = ends[-1] - ends[settings.warm_up_batches - 1]
    if seconds < 1.1 * settings.interval * settings.timed_batches:
        raise SystemExit("The engine kept up with its timer: shorten the batch interval.")
    report(seconds, digests[0])
