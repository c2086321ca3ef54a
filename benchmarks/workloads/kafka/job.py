"""A count is timed from the start of its first batch, and the sink after a batch of warming up."""

import time
from functools import partial

from benchmarks.jobs.protocol import WORKERS, Settings, report
from benchmarks.jobs.scripts import context
from benchmarks.workloads.big_state.job import add_one_value
from benchmarks.workloads.kafka.messages import SINK_BATCHES, TOPIC, sink_share
from dstreams import StateSpec, StreamingListener, sinks


def count_each(ssc, settings):
    users = ssc.kafkaStream(settings.brokers, TOPIC, fields="key")
    counts = users.map(lambda user: (user, 1)).mapWithState(StateSpec.function(add_one_value))
    counts.saveTo(sinks.Kafka(settings.brokers, settings.output))


def count_changed(ssc, settings):
    from dstreams import agg

    keys = ssc.kafkaFrameStream(settings.brokers, TOPIC, "text", fields=["key"])
    counts = keys.runningAggregate(by="key", n=agg.count())
    counts.saveTo(sinks.Kafka(settings.brokers, settings.output, key="key", value="n"))


def write_rows(ssc, settings):
    workers = ssc.sparkContext.range(WORKERS, numSlices=WORKERS)
    batch = workers.flatMap(partial(sink_share, settings.messages)).cache()
    batches = ssc.queueStream([batch] * (1 + SINK_BATCHES))
    batches.saveTo(sinks.Kafka(settings.brokers, settings.output))


def write_frames(ssc, settings):
    schema = {"user": str, "event": str}
    frames = ssc.frameStream(settings.input, "parquet", schema, maxFilesPerBatch=WORKERS)
    frames.saveTo(sinks.Kafka(settings.brokers, settings.output, key="user"))


class Clock(StreamingListener):
    def __init__(self):
        self.starts: list[float] = []
        self.ends: list[float] = []

    def onBatchStarted(self, batchStarted):
        self.starts.append(time.perf_counter())

    def onBatchCompleted(self, batchCompleted):
        self.ends.append(time.perf_counter())


settings, ssc, clock = Settings.from_command_line(), context(), Clock()
ssc.addStreamingListener(clock)
queries = count_each, count_changed, write_rows, write_frames
{query.__name__: query for query in queries}[settings.query](ssc, settings)
ssc.drain(stopSparkContext=True)
start = clock.starts[0]
if settings.query.startswith("write"):
    if len(clock.ends) != 1 + SINK_BATCHES:
        raise SystemExit(f"Expected {1 + SINK_BATCHES} batches, but {len(clock.ends)} ran.")
    start = clock.ends[0]
report(seconds=clock.ends[-1] - start)
