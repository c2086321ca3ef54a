import polars as pl

from benchmarks.jobs.protocol import Settings, Stopwatch
from benchmarks.jobs.scripts import context
from dstreams import StreamingListener, sinks

READERS = {
    "text": lambda: pl.scan_csv(
        "out/*/part-*", has_header=False, new_columns=["user_id", "event_time"]
    ),
    "json": lambda: pl.scan_ndjson("out/*/part-*"),
    "csv": lambda: pl.scan_csv("out/*/part-*"),
    "parquet": lambda: pl.scan_parquet("out/*/part-*"),
}


class Ends(StreamingListener):
    def onBatchCompleted(self, batchCompleted):
        stopwatch.end_batch()


settings, ssc = Settings.from_command_line(), context()
stopwatch, schema = Stopwatch(settings), pl.read_parquet_schema(settings.files[0])
events = ssc.frameStream(
    settings.input, "parquet", schema, maxFilesPerBatch=settings.files_per_batch
)
if settings.format == "text":
    line = pl.concat_str("user_id", "event_time", separator=",")
    events = events.mapFrames(lambda frame: frame.select(value=line))
events.saveTo(sinks.Files("out", settings.format))
ssc.addStreamingListener(Ends())
ssc.drain(stopSparkContext=True)
totals = READERS[settings.format]().select(pl.len(), pl.col("event_time").sum())
stopwatch.report(totals.collect().row(0))
