"""The Kafka jobs on dstreams, with a checkpoint and default settings.

A count is timed from the start of its first batch, and the sink after a batch of warming up.
"""

import time
from functools import partial
from typing import Any

from kafka_protocol import SINK_BATCHES, KafkaSettings, sink_share
from protocol import BATCH_SECONDS, MASTER, WORKERS, checkpoint_folder, report

from dstreams import SparkContext, StateSpec, StreamingContext, StreamingListener, sinks


def count(user: str, one: int, state: Any) -> tuple[str, int]:
    total = (state.getOption() or 0) + one
    state.update(total)
    return user, total


def count_each(ssc: StreamingContext, settings: KafkaSettings) -> None:
    users = ssc.kafkaStream(settings.brokers, settings.input, fields="key")
    counts = users.map(lambda user: (user, 1)).mapWithState(StateSpec.function(count))
    counts.saveTo(sinks.Kafka(settings.brokers, settings.output))


def count_changed(ssc: StreamingContext, settings: KafkaSettings) -> None:
    from dstreams import agg

    keys = ssc.kafkaFrameStream(settings.brokers, settings.input, "text", fields=["key"])
    counts = keys.runningAggregate(by="key", n=agg.count())
    counts.saveTo(sinks.Kafka(settings.brokers, settings.output, key="key", value="n"))


def write_rows(ssc: StreamingContext, settings: KafkaSettings) -> None:
    workers = ssc.sparkContext.range(WORKERS, numSlices=WORKERS)
    batch = workers.flatMap(partial(sink_share, settings)).cache()
    batches = ssc.queueStream([batch] * (1 + SINK_BATCHES))
    batches.saveTo(sinks.Kafka(settings.brokers, settings.output))


def write_frames(ssc: StreamingContext, settings: KafkaSettings) -> None:
    schema = {"user": str, "event": str}
    frames = ssc.frameStream(settings.input, "parquet", schema, maxFilesPerBatch=WORKERS)
    frames.saveTo(sinks.Kafka(settings.brokers, settings.output, key="user"))


class Clock(StreamingListener):
    def __init__(self) -> None:
        self.starts: list[float] = []
        self.ends: list[float] = []

    def onBatchStarted(self, batchStarted: Any) -> None:
        self.starts.append(time.perf_counter())

    def onBatchCompleted(self, batchCompleted: Any) -> None:
        self.ends.append(time.perf_counter())


def main() -> None:
    settings, clock = KafkaSettings.from_command_line(), Clock()
    ssc = StreamingContext(SparkContext(MASTER), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    ssc.addStreamingListener(clock)
    jobs = [count_each, count_changed, write_rows, write_frames]
    {job.__name__: job for job in jobs}[settings.job](ssc, settings)
    ssc.drain(stopSparkContext=True)
    start = clock.starts[0]
    if settings.job.startswith("write"):
        if len(clock.ends) != 1 + SINK_BATCHES:
            raise SystemExit(f"Expected {1 + SINK_BATCHES} batches, but {len(clock.ends)} ran.")
        start = clock.ends[0]
    report(clock.ends[-1] - start, ())


if __name__ == "__main__":
    main()
