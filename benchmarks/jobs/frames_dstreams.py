"""Word count and ads on dstreams' frames."""

import time
from typing import Any

import polars as pl
from protocol import BATCH_SECONDS, MASTER, Settings, checkpoint_folder, digest_of, report

from dstreams import SparkContext, StreamingContext, agg


def wordcount(ssc: StreamingContext, settings: Settings) -> tuple[Any, list[str]]:
    lines = ssc.frameStream(
        settings.input, format="text", maxFilesPerBatch=settings.files_per_batch
    )
    words = lines.mapFrames(lambda f: f.select(word=pl.col("value").str.split(" ").explode()))
    return words, ["word"]


def ads(ssc: StreamingContext, settings: Settings) -> tuple[Any, list[str]]:
    campaign_of = settings.campaigns()
    campaigns = pl.DataFrame({"ad_id": list(campaign_of), "campaign": list(campaign_of.values())})

    def views(events: pl.LazyFrame) -> pl.LazyFrame:
        joined = events.filter(pl.col("event_type") == "view").join(campaigns.lazy(), on="ad_id")
        return joined.select("campaign", bucket=pl.col("event_time") // 10_000)

    events = ssc.frameStream(
        settings.input,
        format=settings.format,
        schema={"ad_id": pl.String, "event_type": pl.String, "event_time": pl.Int64},
        maxFilesPerBatch=settings.files_per_batch,
    )
    return events.mapFrames(views), ["campaign", "bucket"]


def main() -> None:
    settings = Settings.from_command_line()
    ssc = StreamingContext(SparkContext(MASTER), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    stream, keys = {"wordcount": wordcount, "ads": ads}[settings.job](ssc, settings)
    changes: list[pl.DataFrame] = []
    ends: list[float] = []

    def keep(changed: pl.DataFrame) -> None:
        changes.append(changed)
        ends.append(time.perf_counter())

    stream.runningAggregate(by=keys, n=agg.count()).foreachFrame(keep)
    ssc.drain(stopSparkContext=True)
    if len(ends) != settings.batches:
        raise SystemExit(f"Expected {settings.batches} batches, but {len(ends)} ran.")
    totals = pl.concat(changes).unique(keys, keep="last").select(*keys, "n")
    report(ends[-1] - ends[settings.warm_up_batches - 1], digest_of(totals.iter_rows()))


if __name__ == "__main__":
    main()
