"""The count in Bytewax with no recovery, timed from its first message. It has no transactions."""

import gc
import time
from functools import partial
from typing import Any

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.testing import cluster_main
from kafka_protocol import CONSUMER, PRODUCER, KafkaSettings, Span, report_processes
from visits_bytewax import EPOCH, free_loopback_addresses

MESSAGES_PER_READ = 10_000


def count(total: int | None, one: int) -> tuple[int, int]:
    total = (total or 0) + one
    return total, total


def as_messages(counts: list[tuple[str, int]]) -> list[Any]:
    return [KafkaSinkMessage(user, b"%d" % total) for user, total in counts]


def work(settings: KafkaSettings, addresses: list[str], worker: int) -> Span:
    gc.disable()
    starts: list[float] = []

    def as_pairs(messages: list[Any]) -> list[tuple[str, int]]:
        starts.append(time.time())
        return [(message.key.decode(), 1) for message in messages]

    flow, brokers = Dataflow("count"), [settings.brokers]
    source = KafkaSource(
        brokers, [settings.input], False, add_config=CONSUMER, batch_size=MESSAGES_PER_READ
    )
    pairs = op.flat_map_batch("pair", op.input("read", flow, source), as_pairs)
    messages = op.flat_map_batch("encode", op.stateful_map("count", pairs, count), as_messages)
    op.output("write", messages, KafkaSink(brokers, settings.output, PRODUCER))
    cluster_main(flow, addresses, worker, epoch_interval=EPOCH)
    return min(starts, default=time.time()), time.time()


if __name__ == "__main__":
    report_processes(partial(work, KafkaSettings.from_command_line(), free_loopback_addresses()))
