"""The count, exactly once, timed from its first message."""

import gc
import time
from functools import partial

from confluent_kafka import Consumer, TopicPartition
from quixstreams import Application

from benchmarks.jobs.protocol import Settings
from benchmarks.workloads.kafka.messages import CONSUMER, PRODUCER, TOPIC, report_processes


def work(settings, worker):
    gc.disable()
    app = Application(
        settings.brokers,
        consumer_group=settings.output,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        # Members are given partitions in the order of these names.
        consumer_extra_config={**CONSUMER, "group.instance.id": str(worker)},
        producer_extra_config=PRODUCER,
        state_dir=f"state-{worker}",
        loglevel="ERROR",
    )
    starts: list[float] = []

    def count(value, state):
        if not starts:
            starts.append(time.time())
        total = state.get("n", 0) + 1
        state.set("n", total)
        return total

    source = app.topic(TOPIC, value_deserializer="bytes")
    app.dataframe(source).apply(count, stateful=True).to_topic(app.topic(settings.output))
    probe = Consumer({"bootstrap.servers": settings.brokers, "group.id": "unused"})
    _, messages = probe.get_watermark_offsets(TopicPartition(TOPIC, worker))
    probe.close()
    app.run(count=messages, collect=False)
    return starts[0], time.time()


if __name__ == "__main__":
    report_processes(partial(work, Settings.from_command_line()))
