"""Spend for each ad and minute of event time, from JSON lines to Parquet, on Polars frames.

    dstreams run examples/ad_spend.py EVENTS_FOLDER [WORK_FOLDER]

An event is {"id": 1, "ts": 1700000000.5, "ad": "a", "type": "view", "price": 3}. One that is sent
twice counts once, and one that comes over 30 s late goes to WORK_FOLDER/late.
"""

import sys
from pathlib import Path

import polars as pl

from dstreams import SparkContext, StreamingContext, agg, sinks, windows

SCHEMA = {"id": int, "ts": float, "ad": str, "type": str, "price": int}


def main(events_folder, work="."):
    ssc = StreamingContext(SparkContext(), 1)
    ssc.checkpoint(Path(work, "checkpoint"), resume=True)

    events = ssc.frameStream(events_folder, "json", SCHEMA).withWatermark("ts", 30, name="time")
    events.lateRecords().saveTo(sinks.Files(Path(work, "late"), "json"))

    views = events.dropDuplicates("id", name="seen").mapFrames(
        lambda frame: frame.filter(pl.col("type") == "view")
    )
    spend = views.windowAggregate(
        windows.tumbling(60), by="ad", views=agg.count(), spend=agg.sum("price"), name="minutes"
    )
    spend.saveTo(sinks.Files(Path(work, "spend"), "parquet"))

    ssc.start()
    ssc.awaitTermination()


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
