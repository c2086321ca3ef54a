"""The jobs on the bare client, in transactions. No state is stored, and none is shuffled."""

import gc
import io
import time
from collections import deque
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Message, Producer, TopicPartition

from benchmarks.jobs.protocol import BATCH_SECONDS, WORKERS, Settings
from benchmarks.workloads.kafka.messages import (
    CONSUMER,
    PRODUCER,
    SINK_BATCHES,
    TOPIC,
    report_processes,
    sink_share,
)


def transactional_producer(settings, worker):
    gc.disable()
    name = {"transactional.id": f"{settings.output}-{worker}", "retry.backoff.ms": 10}
    unbounded = {"queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": settings.brokers, **PRODUCER, **name, **unbounded})
    producer.init_transactions()
    return producer


def count_each(settings, worker):
    producer, group = transactional_producer(settings, worker), {"group.id": settings.output}
    consumer = Consumer(
        {"bootstrap.servers": settings.brokers, "enable.auto.commit": False, **CONSUMER, **group}
    )
    place = TopicPartition(TOPIC, worker, 0)
    _, left = consumer.get_watermark_offsets(place)
    consumer.assign([place])
    counts: dict[Any, int] = {}
    produce, topic, start = producer.produce, settings.output, time.time()
    while left:
        producer.begin_transaction()
        due = time.time() + BATCH_SECONDS
        while left and time.time() < due:
            messages = consumer.consume(min(left, 4096))
            left -= len(messages)
            for key in map(Message.key, messages):
                counts[key] = total = counts.get(key, 0) + 1
                produce(topic, b"%d" % total, key)
            producer.poll(0)
        positions = consumer.position([place])
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
    return start, time.time()


def write(settings, worker, columns_of):
    producer, ends = transactional_producer(settings, worker), []
    for batch in range(1 + SINK_BATCHES):
        keys, values = columns_of(batch)
        producer.begin_transaction()
        # Quicker than produce_batch, which needs a dict for each message.
        deque(map(producer.produce, repeat(settings.output), values, keys), 0)
        producer.commit_transaction()
        ends.append(time.time())
    return ends[0], ends[-1]


def write_rows(settings, worker):
    pairs = sink_share(settings.messages, worker)
    return write(settings, worker, lambda _: ([k for k, _ in pairs], [v for _, v in pairs]))


def write_frames(settings, worker):
    import polars as pl

    files = sorted(Path(settings.input).iterdir())[worker::WORKERS]

    def columns_of(batch):
        frame, buffer = pl.read_parquet(files[batch]), io.BytesIO()
        frame.write_ndjson(buffer)
        return frame["user"].to_list(), buffer.getvalue().splitlines()

    return write(settings, worker, columns_of)


if __name__ == "__main__":
    given = Settings.from_command_line()
    queries = {query.__name__: query for query in (count_each, write_rows, write_frames)}
    report_processes(partial(queries[given.query], given))
