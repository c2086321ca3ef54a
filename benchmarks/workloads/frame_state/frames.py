"""Timed on a second pass over the input."""

import polars as pl

from benchmarks.jobs.protocol import (
    BATCH_SECONDS,
    MASTER,
    Settings,
    Stopwatch,
    checkpoint_folder,
    digest_of,
)
from benchmarks.workloads.frame_state.workload import WITHIN
from benchmarks.workloads.windows.queries import DELAY
from dstreams import SparkContext, StreamingContext


def duplicates(ssc, settings):
    return ssc.frameStream(settings.input, "json", {"user_id": str, "ad_id": str}).dropDuplicates()


def join(ssc, settings):
    schema = {"user_id": str, "event_type": str, "event_time": int}
    events = ssc.frameStream(settings.input, "json", schema)
    timed = events.withWatermark("event_time", DELAY / 1000, unit="ms")

    def of_type(kind):
        return timed.mapFrames(lambda f: f.filter(pl.col("event_type") == kind).drop("event_type"))

    return of_type("view").joinWithin(of_type("click"), (0, WITHIN / 1000), "user_id")


def drain(sc, settings, name):
    ssc, results = StreamingContext(sc, BATCH_SECONDS), []
    ssc.checkpoint(f"{checkpoint_folder()}-{name}")
    (join if settings.query == "join" else duplicates)(ssc, settings).foreachFrame(results.append)
    ssc.drain()
    return results


settings, stopwatch = Settings.from_command_line(), Stopwatch()
with SparkContext(MASTER) as sc:
    drain(sc, settings, "warm-up")
    stopwatch.start()
    results = drain(sc, settings, "timed")
    stopwatch.stop()
stopwatch.report(digest_of(pl.concat(results).iter_rows()))
