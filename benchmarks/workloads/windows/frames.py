"""Timed on a second pass over the input."""

import polars as pl

from benchmarks.jobs.frames import VIEW_SCHEMA, campaigns_of
from benchmarks.jobs.protocol import BATCH_SECONDS, MASTER, Settings, Stopwatch, checkpoint_folder
from benchmarks.workloads.windows.queries import DELAY, FIXED, GAP, closed_digest
from dstreams import SparkContext, StreamingContext, agg, windows


def views(ssc, settings):
    campaigns, (size, slide) = campaigns_of(settings), FIXED[settings.query]

    def with_campaign(events):
        joined = events.filter(pl.col("event_type") == "view").join(campaigns.lazy(), on="ad_id")
        return joined.select("campaign", "event_time")

    events = ssc.frameStream(settings.input, "json", VIEW_SCHEMA).mapFrames(with_campaign)
    return events.withWatermark("event_time", DELAY / 1000, unit="ms").windowAggregate(
        windows.sliding(size / 1000, slide / 1000), by="campaign", n=agg.count()
    )


def sessions(ssc, settings):
    events = ssc.frameStream(settings.input, "json", {"user_id": pl.String, "event_time": pl.Int64})
    return events.withWatermark("event_time", DELAY / 1000, unit="ms").windowAggregate(
        windows.session(GAP / 1000), by="user_id", n=agg.count()
    )


def drain(sc, settings, name):
    ssc, closed = StreamingContext(sc, BATCH_SECONDS), []
    ssc.checkpoint(f"{checkpoint_folder()}-{name}")
    (views if settings.query in FIXED else sessions)(ssc, settings).foreachFrame(closed.append)
    ssc.drain()
    return closed


settings, stopwatch = Settings.from_command_line(), Stopwatch()
with SparkContext(MASTER) as sc:
    drain(sc, settings, "warm-up")
    stopwatch.start()
    closed = drain(sc, settings, "timed")
    stopwatch.stop()
stopwatch.report(closed_digest(pl.concat(closed).iter_rows(), settings))
