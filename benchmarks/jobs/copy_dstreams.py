"""Copy Parquet files into a file sink of the format that is the job's name."""

import time

import polars as pl
from protocol import BATCH_SECONDS, MASTER, Settings, checkpoint_folder, report

from dstreams import SparkContext, StreamingContext, StreamingListener, sinks

READERS = {
    "text": lambda: pl.scan_csv(
        "out/*/part-*", has_header=False, new_columns=["user_id", "event_time"]
    ),
    "json": lambda: pl.scan_ndjson("out/*/part-*"),
    "csv": lambda: pl.scan_csv("out/*/part-*"),
    "parquet": lambda: pl.scan_parquet("out/*/part-*"),
}


class Ends(StreamingListener, list):
    def onBatchCompleted(self, batchCompleted):
        self.append(time.perf_counter())


def main() -> None:
    settings = Settings.from_command_line()
    ssc = StreamingContext(SparkContext(MASTER), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    schema = pl.read_parquet_schema(settings.files[0])
    events = ssc.frameStream(
        settings.input, "parquet", schema, maxFilesPerBatch=settings.files_per_batch
    )
    if settings.job == "text":
        line = pl.concat_str("user_id", "event_time", separator=",")
        events = events.mapFrames(lambda frame: frame.select(value=line))
    events.saveTo(sinks.Files("out", settings.job))
    ssc.addStreamingListener(ends := Ends())
    ssc.drain(stopSparkContext=True)
    totals = READERS[settings.job]().select(pl.len(), pl.col("event_time").sum())
    report(ends[-1] - ends[settings.warm_up_batches - 1], totals.collect().row(0))


if __name__ == "__main__":
    main()
