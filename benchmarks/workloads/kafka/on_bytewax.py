"""The count, timed from its first message. Bytewax has no transactions."""

import time

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow

from benchmarks.jobs.dataflows import on_workers
from benchmarks.jobs.protocol import report
from benchmarks.workloads.kafka.messages import CONSUMER, PRODUCER, TOPIC

MESSAGES_PER_READ = 10_000


def count(total, one):
    total = (total or 0) + one
    return total, total


def as_messages(counts):
    return [KafkaSinkMessage(user, b"%d" % total) for user, total in counts]


def work(settings, run):
    starts: list[float] = []

    def as_pairs(messages):
        starts.append(time.time())
        return [(message.key.decode(), 1) for message in messages]

    flow, brokers = Dataflow("count"), [settings.brokers]
    source = KafkaSource(brokers, [TOPIC], False, add_config=CONSUMER, batch_size=MESSAGES_PER_READ)
    pairs = op.flat_map_batch("pair", op.input("read", flow, source), as_pairs)
    messages = op.flat_map_batch("encode", op.stateful_map("count", pairs, count), as_messages)
    op.output("write", messages, KafkaSink(brokers, settings.output, PRODUCER))
    run(flow)
    return min(starts, default=time.time()), time.time()


if __name__ == "__main__":
    starts, ends = zip(*on_workers(work), strict=True)
    report(seconds=max(ends) - min(starts))
