"""Publishes a staged batch through a few lanes, each with a transactional producer of its own.

No call resumes a transaction after a crash, so a lane records its progress inside each one: as
the offset of a consumer group that has the lane's name. A new producer fences the old one, which
aborts or completes its last transaction, and then reads that mark.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice, repeat
from operator import length_hint
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from dstreams.engine.recipes import Coalesced
from dstreams.errors import ServiceError
from dstreams.rdd.dataset import RDD
from dstreams.services.kafka.clients import (
    CALL_SECONDS,
    NEW_TOPIC_SECONDS,
    POLL_SECONDS,
    Cluster,
    error_codes,
    group_offsets,
    in_background,
)
from dstreams.services.kafka.settings import Config
from dstreams.sinks.contract import Delivery
from dstreams.sinks.kafka.messages import Parcel
from dstreams.sinks.kafka.payloads import as_list

# Which partitions share a lane must not depend on the workers, whose number a restart may change.
_MOST_LANES = 8
# Far below transaction.timeout.ms, so that a large batch gets through a slow link in parts.
_TRANSACTION_SECONDS = 5.0
_FLUSH_SECONDS = 0.002

_DEFAULTS = {
    "partitioner": "murmur2_random",
    "compression.type": "lz4",
    "linger.ms": 20,
}
_ANY_PARTITION = -1


class Mark(NamedTuple):
    """The batch that a lane last wrote, and how many of its parcels."""

    time: int
    parcels: int


class _Pinned(Coalesced):
    def home(self, index: int) -> int:
        # In another worker, a lane would have to fence its own producer and start anew.
        return index


def publish(config: Config, topic: str, retention: float, delivery: Delivery, staged: RDD) -> None:
    lanes = staged._from(_Pinned(staged._frozen(), _MOST_LANES))
    lanes.mapPartitionsWithIndex(partial(_send, config, topic, retention, delivery)).collect()


def _send(
    config: Config,
    topic: str,
    retention: float,
    delivery: Delivery,
    index: int,
    staged: Iterator[tuple[Any, ...]],
) -> list[Any]:
    parcels = map(Parcel._make, staged)
    for first in islice(parcels, 1):
        prefix = config.get("transactional.id", "dstreams")
        name = f"{prefix}-{topic}-{delivery.run}-{delivery.sink}-{index}"
        lane = Lane({**config, "transactional.id": name}, topic)
        with lane.connection() as writer:
            if writer.mark is None and time.time() - first.staged_at > retention:
                raise ServiceError(
                    f"The batch for topic {topic} has waited so long that Kafka may have forgotten "
                    "whether it was sent. Look at the end of the topic. If the batch is not there, "
                    "give the sink a longer offsetsRetention to send it."
                )
            if writer.mark and writer.mark.time > delivery.time:
                raise ServiceError(
                    f"Topic {topic} has had a later batch of this run, so the checkpoint is an old "
                    "copy. Use the latest, or to send its output again, give the sink another "
                    "transactional.id in config."
                )
            try:
                writer.send(delivery.time, chain([first], parcels))
            except KafkaException as error:
                error.add_note(f"In writing to the topic {topic}.")
                raise
    return []


class Lane(Cluster["_Writer"]):
    # These end a producer or its transaction, and a new producer can go on from the mark.
    transient_codes = Cluster.transient_codes | error_codes("""
        _FATAL _FENCED _GAPLESS_GUARANTEE _INCONSISTENT _PURGE_INFLIGHT _PURGE_QUEUE _STATE
        CONCURRENT_TRANSACTIONS INVALID_PRODUCER_EPOCH INVALID_PRODUCER_ID_MAPPING
        INVALID_TXN_STATE OUT_OF_ORDER_SEQUENCE_NUMBER PRODUCER_FENCED
        TRANSACTION_COORDINATOR_FENCED UNKNOWN_PRODUCER_ID
    """)

    def __init__(self, config: Config, topic: str) -> None:
        super().__init__(config)
        self.topic = topic

    def connect(self) -> "_Writer":
        return _Writer(self)


class _Writer:
    def __init__(self, lane: Lane) -> None:
        self._topic = lane.topic
        self._producer, self._faults = lane.client(Producer, _DEFAULTS, {})
        self._is_in_transaction = False
        self._find_topic()
        # The client has just dropped its first connection. Without another, it would wait for a
        # timer before it looks for the coordinator.
        self._topic_error()
        self._call(self._producer.init_transactions)
        group = {"group.id": lane.config["transactional.id"], "isolation.level": "read_committed"}
        consumer, _ = lane.client(Consumer, {}, {**group, "enable.auto.commit": False})
        with closing(consumer):
            self._group = consumer.consumer_group_metadata()
            [stored] = group_offsets(consumer, [TopicPartition(self._topic, 0)])
        self.mark = Mark(stored.offset, int(stored.metadata or 0)) if stored.offset >= 0 else None

    def send(self, batch_time: int, parcels: Iterator[Parcel]) -> None:
        """Send what the mark does not cover."""
        began, number = 0.0, 0
        for number, parcel in enumerate(parcels, 1):
            if self.mark and self.mark >= (batch_time, number):
                continue
            if not self._is_in_transaction:
                self._producer.begin_transaction()
                self._is_in_transaction, began = True, time.monotonic()
            self._produce(parcel)
            if time.monotonic() - began > _TRANSACTION_SECONDS:
                self._commit(Mark(batch_time, number))
        if self._is_in_transaction:
            self._commit(Mark(batch_time, number))

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if self._is_in_transaction:
            # Otherwise it holds up the topic's readers until it times out.
            producer.abort_transaction(1)

    def _call(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """If this gives up, the producer is dropped, and the mark says what became of the call."""
        return self._faults.result(in_background(call, *arguments), self._producer)

    def _find_topic(self) -> None:
        """This also creates the topic, if the brokers do that on first use."""
        deadline = None
        while error := self._topic_error():
            deadline = deadline or time.monotonic() + NEW_TOPIC_SECONDS
            if time.monotonic() > deadline:
                raise ServiceError(
                    f"Topic {self._topic} cannot be written ({error.str()}). Create it, or check "
                    "its name and the right to write to it."
                )
            time.sleep(POLL_SECONDS)

    def _topic_error(self) -> Any:
        listing = self._call(self._producer.list_topics, self._topic, CALL_SECONDS)
        return listing.topics[self._topic].error

    def _produce(self, parcel: Parcel) -> None:
        columns: list[Any] = [as_list(parcel.values), as_list(parcel.keys)]
        if parcel.headers:
            nothing = [None] * len(parcel.headers)
            columns += [[_ANY_PARTITION] * len(nothing), nothing, nothing]
            columns += [parcel.timestamps, parcel.headers]
        while columns[0]:
            rest = iter(columns[0])
            try:
                deque(map(self._producer.produce, repeat(self._topic), rest, *columns[1:]), 0)
                return
            except BufferError:
                refused = len(columns[0]) - length_hint(rest) - 1
                columns = [column[refused:] for column in columns]
                self._wait_until_at_most(len(self._producer) * 3 // 4)
            except KafkaException as error:
                if error.args[0].code() == KafkaError._STATE:
                    # A delivery has failed. Any call about the transaction raises the cause.
                    self._producer.begin_transaction()
                raise

    def _commit(self, mark: Mark) -> None:
        place = TopicPartition(self._topic, 0, mark.time, str(mark.parcels))
        self._wait_until_at_most(0)
        self._call(self._producer.send_offsets_to_transaction, [place], self._group)
        self._call(self._producer.commit_transaction)
        self._is_in_transaction, self.mark = False, mark

    def _wait_until_at_most(self, count: int) -> None:
        """For the queue of unsent messages to shrink. While it does, there is no outage."""
        while (queued := len(self._producer)) > count:
            for _ in self._faults.waiting():
                if self._producer.flush(_FLUSH_SECONDS) < queued:
                    break
