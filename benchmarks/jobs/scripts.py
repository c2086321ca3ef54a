"""Runs and times a DStream script, under PySpark or `dstreams run`."""

import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

from benchmarks.jobs.protocol import (
    BATCH_SECONDS,
    MASTER,
    WORKERS,
    Digest,
    Settings,
    Stopwatch,
    checkpoint_folder,
    combine,
    digest_of,
    flatten,
)


def context() -> Any:
    # The harness has no pyspark, and imports scripts to work out their results.
    from pyspark import SparkContext
    from pyspark.streaming import StreamingContext

    ssc = StreamingContext(SparkContext(MASTER, "benchmark"), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    return ssc


def is_spark() -> bool:
    return "py4j" in sys.modules


def lines_in_batches(ssc: Any, settings: Settings) -> Any:
    step = settings.files_per_batch
    if not is_spark():
        return ssc.textFileStream(settings.input, maxFilesPerBatch=step)
    # PySpark's file source cannot limit a batch, so it is handed the files of each.
    files = list(map(str, settings.files))
    groups = [",".join(files[start : start + step]) for start in range(0, len(files), step)]
    return ssc.queueStream([ssc.sparkContext.textFile(group, WORKERS) for group in groups])


def request_batch() -> None:
    """Advance Spark's manual clock: its way to run back to back, as `--drain` is dstreams'."""
    if is_spark():
        from pyspark.streaming import StreamingContext

        StreamingContext.getActive()._jssc.ssc().scheduler().clock().advance(BATCH_SECONDS * 1000)


def running_sum(values: list[int], total: int | None) -> int:
    return sum(values, total or 0)


def run_totals(job: Callable[[Any, Callable[[Any], Any]], Any]) -> None:
    """`job` takes lines and `broadcast`. It returns a batch's pairs, and what merges two values."""
    settings, ssc = Settings.from_command_line(), context()
    pairs, merge = job(lines_in_batches(ssc, settings), ssc.sparkContext.broadcast)
    totals = pairs.updateStateByKey(
        lambda values, total: reduce(merge, values if total is None else [total, *values])
    )
    measure(ssc, totals, totals, settings)


def measure(ssc: Any, output: Any, state: Any, settings: Settings) -> None:
    """Count `output` in every batch, and digest `state` once the clock has stopped."""
    stopwatch, batches = Stopwatch(settings), settings.batches
    digests: list[Digest] = []

    def count(rdd: Any) -> None:
        if stopwatch.batches + 1 < batches:
            request_batch()
        rdd.count()
        stopwatch.end_batch()

    def digest_if_last(rdd: Any) -> None:
        if stopwatch.batches == batches:
            parts = rdd.map(flatten).mapPartitions(lambda rows: [digest_of(rows)])
            digests.append(combine(parts.collect()))

    output.foreachRDD(count)
    state.foreachRDD(digest_if_last)
    ssc.start()
    request_batch()
    while not digests and not ssc.awaitTerminationOrTimeout(0.5):
        pass
    ssc.stop(True, False)
    stopwatch.report(combine(digests))
