"""A consumer group that the job does not join. It hears how far the job has come."""

import logging
import time
from collections.abc import Collection
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from dstreams.connectors.kafka.clients import KafkaService, ask_group, group_offsets
from dstreams.connectors.kafka.offsets import Offsets, Place
from dstreams.connectors.kafka.settings import Config
from dstreams.errors import OutageError, ServiceError

_FIXED = {
    "enable.auto.commit": False,
    # For a client that never joins, this is only how long a commit waits for the coordinator.
    "session.timeout.ms": 2000,
}
# A refusal can take that long, so the next try waits.
_REST_SECONDS = 60

_log = logging.getLogger("dstreams")


class ConsumerGroup(KafkaService[Any]):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._unsent: Offsets = {}
        self._refused_at: float | None = None

    def connect(self) -> Any:
        # Not the admin client, whose calls about groups can crash while there is no coordinator.
        return self.client(Consumer, {}, _FIXED)[0]

    def committed(self, places: Collection[Place]) -> Offsets:
        wanted = [TopicPartition(*place) for place in places]
        with self.connection() as consumer:
            stored = group_offsets(consumer, wanted)
        return {(one.topic, one.partition): one.offset for one in stored if one.offset >= 0}

    def report(self, reached: Offsets) -> None:
        """The checkpoint does not depend on these, so a failure leaves them for the next call."""
        self._unsent |= reached
        is_resting = self._refused_at and time.monotonic() < self._refused_at + _REST_SECONDS
        if is_resting or not self._unsent:
            return
        offsets = [TopicPartition(*place, offset) for place, offset in self._unsent.items()]
        try:
            with self.connection() as consumer:
                ask_group(consumer, lambda: consumer.commit(offsets=offsets, asynchronous=False))
                consumer.poll(0)  # Or reports of faults would pile up.
        except OutageError:
            return
        except ServiceError as error:
            if self._refused_at is None:
                _log.warning(
                    "The offsets of the Kafka group %s cannot be committed, so its lag is out of "
                    "date. The job needs the right to read the group, and no consumer may be in "
                    "it. %s",
                    self.config["group.id"],
                    error,
                )
            self._refused_at = time.monotonic()
        else:
            self._unsent = {}
