"""Time a DStream job from one batch's output to a later one's, under PySpark or dstreams."""

import sys
import time
from typing import Any

from protocol import BATCH_SECONDS, WORKERS, Digest, Settings, combine, digest_of, flatten, report
from pyspark.streaming import DStream, StreamingContext


def lines_in_batches(ssc: StreamingContext, settings: Settings) -> DStream:
    files, step = [str(file) for file in settings.files], settings.files_per_batch
    groups = [",".join(files[start : start + step]) for start in range(0, len(files), step)]
    return ssc.queueStream([ssc.sparkContext.textFile(group, WORKERS) for group in groups])


def request_batch() -> None:
    """Advance Spark's manual clock: its way to run back to back, as `--drain` is dstreams'."""
    if "py4j" in sys.modules:
        StreamingContext.getActive()._jssc.ssc().scheduler().clock().advance(BATCH_SECONDS * 1000)


def measure(ssc: Any, output: Any, state: Any, settings: Settings) -> None:
    """Count `output` in every batch, and digest `state` once the clock has stopped."""
    ends: list[float] = []
    digests: list[Digest] = []

    def count(rdd: Any) -> None:
        if len(ends) + 1 < settings.batches:
            request_batch()
        rdd.count()
        ends.append(time.perf_counter())

    def digest_if_last(rdd: Any) -> None:
        if len(ends) == settings.batches:
            parts = rdd.map(flatten).mapPartitions(lambda rows: [digest_of(rows)])
            digests.append(combine(parts.collect()))

    output.foreachRDD(count)
    state.foreachRDD(digest_if_last)
    ssc.start()
    request_batch()
    while not digests and not ssc.awaitTerminationOrTimeout(0.5):
        pass
    ssc.stop(True, False)
    if len(ends) != settings.batches:
        raise SystemExit(f"Expected {settings.batches} batches, but {len(ends)} ran.")
    report(ends[-1] - ends[settings.warm_up_batches - 1], digests[0])
