"""Event-time windows on dstreams' frames, timed on a second pass over the input."""

import time

import polars as pl
from event_windows import DELAY, FIXED, GAP, closed_digest
from protocol import BATCH_SECONDS, MASTER, Settings, checkpoint_folder, report

from dstreams import FrameStream, SparkContext, StreamingContext, agg, windows


def views(ssc: StreamingContext, settings: Settings) -> FrameStream:
    campaign_of = settings.campaigns()
    campaigns = pl.DataFrame({"ad_id": list(campaign_of), "campaign": list(campaign_of.values())})

    def with_campaign(events: pl.LazyFrame) -> pl.LazyFrame:
        joined = events.filter(pl.col("event_type") == "view").join(campaigns.lazy(), on="ad_id")
        return joined.select("campaign", "event_time")

    schema = {"ad_id": pl.String, "event_type": pl.String, "event_time": pl.Int64}
    events = ssc.frameStream(settings.input, "json", schema).mapFrames(with_campaign)
    size, slide = FIXED[settings.job]
    return events.withWatermark("event_time", DELAY / 1000, unit="ms").windowAggregate(
        windows.sliding(size / 1000, slide / 1000), by="campaign", n=agg.count()
    )


def sessions(ssc: StreamingContext, settings: Settings) -> FrameStream:
    events = ssc.frameStream(settings.input, "json", {"user_id": pl.String, "event_time": pl.Int64})
    return events.withWatermark("event_time", DELAY / 1000, unit="ms").windowAggregate(
        windows.session(GAP / 1000), by="user_id", n=agg.count()
    )


def drain(sc: SparkContext, settings: Settings) -> list[pl.DataFrame]:
    ssc = StreamingContext(sc, BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    closed: list[pl.DataFrame] = []
    (views if settings.job in FIXED else sessions)(ssc, settings).foreachFrame(closed.append)
    ssc.drain()
    return closed


def main() -> None:
    settings = Settings.from_command_line()
    with SparkContext(MASTER) as sc:
        drain(sc, settings)
        start = time.perf_counter()
        closed = drain(sc, settings)
        seconds = time.perf_counter() - start
    report(seconds, closed_digest(pl.concat(closed).iter_rows(), settings))


if __name__ == "__main__":
    main()
