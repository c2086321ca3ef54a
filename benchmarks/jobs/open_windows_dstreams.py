"""Many open windows, of which each batch changes, opens and closes a few."""

import time

import polars as pl
from event_windows import open_window_batches
from protocol import BATCH_SECONDS, MASTER, WORKERS, Settings, checkpoint_folder, digest_of, report

from dstreams import SparkContext, StreamingContext, agg, windows

WINDOWS = {"tumbling": windows.tumbling(1), "session": windows.session(1)}


def main() -> None:
    settings = Settings.from_command_line()
    sc = SparkContext(MASTER)
    ssc = StreamingContext(sc, BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    numbers = ssc.queueStream([sc.parallelize(b, WORKERS) for b in open_window_batches(settings)])
    events = numbers.toFrames({"time": int}).mapFrames(
        lambda f: f.with_columns(key=pl.col("time").cast(pl.String))
    )
    counts = events.withWatermark("time", settings.keys / 1000, unit="ms").windowAggregate(
        WINDOWS[settings.job], by="key", n=agg.count()
    )
    closed: list[pl.DataFrame] = []
    ends: list[float] = []

    def keep(frame: pl.DataFrame) -> None:
        closed.append(frame)
        ends.append(time.perf_counter())

    counts.foreachFrame(keep)
    ssc.drain(stopSparkContext=True, final=True)
    seconds = ends[settings.batches - 1] - ends[settings.warm_up_batches - 1]
    report(seconds, digest_of(pl.concat(closed).select("key", "n").iter_rows()))


if __name__ == "__main__":
    main()
