"""Kills one of three brokers under a job from Kafka to Kafka, and checks its pause and output.

python tests/kafka/failover.py
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from support.kafka_broker import SMALL_JVM, KafkaBroker
from support.streams import Job

from dstreams import SparkContext, sinks

PARTITIONS = 3
MOST_SECONDS = 25
REPLICATED = (
    "default.replication.factor=3",
    "min.insync.replicas=2",
    "offsets.topic.replication.factor=3",
    "offsets.topic.num.partitions=3",
    "transaction.state.log.replication.factor=3",
    "transaction.state.log.num.partitions=3",
)


def start_cluster(stack, folder):
    brokers = []
    for node in (1, 2, 3):
        (home := folder / str(node)).mkdir()
        joining = (brokers[0], node) if brokers else None
        broker = KafkaBroker(home, SMALL_JVM, *REPLICATED, joining=joining)
        brokers.append(stack.enter_context(broker))
    return brokers


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        brokers = start_cluster(stack, folder)
        first, addresses = brokers[0], [broker.address for broker in brokers]
        source, out = first.new_topic(PARTITIONS), first.new_topic(PARTITIONS)
        job = stack.enter_context(Job(stack.enter_context(SparkContext("local[2]"))))
        job.ssc.checkpoint(folder / "checkpoint")
        stream = job.ssc.kafkaStream(addresses, source, fields=["key", "value"])
        stream.saveTo(sinks.Kafka(addresses, out))
        job.ssc.start()
        expected, pause = [], 0.0
        for batch in range(4):
            pairs = [(b"%d" % key, b"%d" % batch) for key in range(30)]
            first.send(source, pairs)
            expected += pairs
            if batch == 2:
                brokers[2].kill()
            start = time.monotonic()
            job.clock.advance(1)
            pause += time.monotonic() - start if batch >= 2 else 0
        is_exact = sorted(first.pairs(out)) == sorted(expected)
    print(f"The two batches after the kill took {pause:.0f} s. The output is exact: {is_exact}.")
    return 0 if is_exact and pause <= MOST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
