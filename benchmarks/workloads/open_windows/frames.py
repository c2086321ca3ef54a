import polars as pl

from benchmarks.jobs.protocol import WORKERS, Settings, Stopwatch, digest_of
from benchmarks.jobs.scripts import context
from benchmarks.workloads.open_windows.workload import batches_of
from dstreams import agg, windows

settings, ssc = Settings.from_command_line(), context()
stopwatch, closed = Stopwatch(settings), []


def keep(frame):
    closed.append(frame)
    # One more batch closes the windows that are left.
    if stopwatch.batches < settings.batches:
        stopwatch.end_batch()


numbers = ssc.queueStream([ssc.sparkContext.parallelize(b, WORKERS) for b in batches_of(settings)])
events = numbers.toFrames({"time": int}).mapFrames(
    lambda f: f.with_columns(key=pl.col("time").cast(pl.String))
)
timed = events.withWatermark("time", settings.keys / 1000, unit="ms")
window = {"tumbling": windows.tumbling(1), "session": windows.session(1)}[settings.kind]
timed.windowAggregate(window, by="key", n=agg.count()).foreachFrame(keep)
ssc.drain(stopSparkContext=True, final=True)
stopwatch.report(digest_of(pl.concat(closed).select("key", "n").iter_rows()))
