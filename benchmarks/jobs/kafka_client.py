"""The Kafka jobs on the bare client, in transactions. No state is stored, and none is shuffled."""

import gc
import io
import time
from collections import deque
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Message, Producer, TopicPartition
from kafka_protocol import (
    CONSUMER,
    PRODUCER,
    SINK_BATCHES,
    KafkaSettings,
    Span,
    report_processes,
    sink_share,
)
from protocol import BATCH_SECONDS, WORKERS


def transactional_producer(settings: KafkaSettings, worker: int) -> Any:
    gc.disable()
    name = {"transactional.id": f"{settings.output}-{worker}", "retry.backoff.ms": 10}
    unbounded = {"queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": settings.brokers, **PRODUCER, **name, **unbounded})
    producer.init_transactions()
    return producer


def count_each(settings: KafkaSettings, worker: int) -> Span:
    producer, group = transactional_producer(settings, worker), {"group.id": settings.output}
    consumer = Consumer(
        {"bootstrap.servers": settings.brokers, "enable.auto.commit": False, **CONSUMER, **group}
    )
    place = TopicPartition(settings.input, worker, 0)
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


def write(settings: KafkaSettings, worker: int, columns_of: Any) -> Span:
    producer, ends = transactional_producer(settings, worker), []
    for batch in range(1 + SINK_BATCHES):
        keys, values = columns_of(batch)
        producer.begin_transaction()
        # Quicker than produce_batch, which needs a dict for each message.
        deque(map(producer.produce, repeat(settings.output), values, keys), 0)
        producer.commit_transaction()
        ends.append(time.time())
    return ends[0], ends[-1]


def write_rows(settings: KafkaSettings, worker: int) -> Span:
    pairs = sink_share(settings, worker)
    return write(settings, worker, lambda _: ([k for k, _ in pairs], [v for _, v in pairs]))


def write_frames(settings: KafkaSettings, worker: int) -> Span:
    import polars as pl

    files = sorted(Path(settings.input).iterdir())[worker::WORKERS]

    def columns_of(batch: int) -> tuple[list[str], list[bytes]]:
        frame, buffer = pl.read_parquet(files[batch]), io.BytesIO()
        frame.write_ndjson(buffer)
        return frame["user"].to_list(), buffer.getvalue().splitlines()

    return write(settings, worker, columns_of)


if __name__ == "__main__":
    given = KafkaSettings.from_command_line()
    jobs = {job.__name__: job for job in (count_each, write_rows, write_frames)}
    report_processes(partial(jobs[given.job], given))
