"""Fetches exactly the messages of a range of offsets."""

from bisect import bisect_left
from collections.abc import Generator
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from dstreams.connectors.kafka.clients import CALL_SECONDS, POLL_SECONDS, Faults, KafkaService
from dstreams.connectors.kafka.ranges import (
    Range,
    describe_gap,
    describe_replacement,
    describe_truncation,
    report_loss,
)
from dstreams.errors import InputError, ServiceError

_CHUNK_MESSAGES = 4096
# The end of a range is taken at once, so that fetching stops while its records are worked on.
_LAST_CHUNK_MESSAGES = 1 << 15

_DEFAULTS = {
    # A range exists before it is fetched. A fetch that waits at its end only delays the next one.
    "fetch.wait.max.ms": 1,
    "fetch.queue.backoff.ms": 2,
    "fetch.error.backoff.ms": 50,
    # What is fetched beyond the end of a range is thrown away.
    "queued.min.messages": 20_000,
    "queued.max.messages.kbytes": 16 << 10,
}
_FIXED = {
    # The client needs a name, though it never joins the group and needs no right to it.
    "group.id": "dstreams",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
}


class _Link(NamedTuple):
    consumer: Any
    faults: Faults
    topics: set[str]

    def look_up(self, topic: str) -> None:
        """Left to itself, a consumer that is connected takes a second to find each new topic."""
        if self.topics and topic not in self.topics:
            with suppress(KafkaException):  # Fetching reports it.
                self.consumer.list_topics(topic, 1)
        self.topics.add(topic)

    def close(self) -> None:
        self.consumer.close()


class Fetcher(KafkaService[_Link]):
    """A process keeps one consumer, and points it at each range in turn."""

    def connect(self) -> _Link:
        return _Link(*self.client(Consumer, _DEFAULTS, _FIXED), set())

    def messages(self, wanted: Range, skips_lost: bool) -> Generator[list[Message], None, None]:
        if wanted.start >= wanted.end:
            return
        with self.connection() as link:
            link.look_up(wanted.topic)
            reading = _Reading(self, link, wanted, skips_lost)
            try:
                while not reading.is_done:
                    if messages := reading.take():
                        yield messages
            except GeneratorExit:  # As after `take`. The consumer is still good.
                link.consumer.unassign()

    def last_before(self, topic: str, partition: int, low: int, end: int) -> Message | None:
        """The last message from `low` until `end`, however many offsets after it hold none."""
        step = 16
        while end > low:
            start, last = max(low, end - step), None
            for messages in self.messages(Range(topic, partition, start, end), skips_lost=True):
                last = messages[-1]
            if last is not None:
                return last
            end, step = start, step * 8
        return None


def is_newer(message: Message, epoch: int) -> bool:
    """Whether a leader after that of `epoch` wrote it. If the epoch is unknown, none did."""
    return 0 <= epoch < (message.leader_epoch() or 0)


class _Reading:
    def __init__(self, fetcher: Fetcher, link: _Link, wanted: Range, skips_lost: bool) -> None:
        self._fetcher = fetcher
        self._consumer, self._faults = link.consumer, link.faults
        self._topic, self._partition, self._next, self._end = wanted[:4]
        self._skips_lost, self._epoch = skips_lost, wanted.epoch
        self._consumer.assign([self._place(self._next)])

    @property
    def is_done(self) -> bool:
        return self._next >= self._end

    def take(self) -> list[Message]:
        """The next messages, which may be none: offsets have holes."""
        messages = self._wait_for_progress()
        if any(map(Message.error, messages)):
            events = [message for message in messages if message.error()]
            messages = [message for message in messages if not message.error()]
            for event in events:
                self._handle(event)
        if self.is_done:
            self._consumer.unassign()
            del messages[bisect_left(messages, self._end, key=_offset) :]
        if messages and is_newer(messages[-1], self._epoch):
            cut = describe_replacement(self._topic, self._partition, _offset(messages[-1]))
            report_loss(cut, self._skips_lost)
            self._epoch = -1
        return messages

    def _wait_for_progress(self) -> list[Message]:
        consumer, before = self._consumer, self._next
        left = self._end - self._next
        most = left if left <= _LAST_CHUNK_MESSAGES else _CHUNK_MESSAGES
        messages: list[Message] = []
        for _ in self._faults.waiting():
            # With a timeout, `consume` would wait to fill its list.
            messages = consumer.consume(most, 0)
            if (
                not messages
                and not self._move_on()
                and (one := consumer.poll(POLL_SECONDS)) is not None
            ):
                messages = [one, *consumer.consume(most - 1, 0)]
            self._move_on()
            if messages or self._next > before:
                break
        return messages

    def _move_on(self) -> bool:
        """The position also passes transaction markers and aborted records, which never arrive."""
        self._next = max(self._next, self._consumer.position([self._place()])[0].offset)
        return self.is_done

    def _handle(self, event: Any) -> None:
        error = event.error()
        if error.code() == KafkaError._PARTITION_EOF:
            if event.offset() >= self._end:  # Compaction may have removed the last offsets.
                self._next = self._end
            elif not self.is_done:
                self._check_bounds()
        elif self.is_done or error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            self._check_bounds()
            if not self.is_done:
                self._consumer.assign([self._place(self._next)])
        elif self._fetcher.is_transient(failure := KafkaException(error)):
            raise failure
        else:
            raise ServiceError(
                f"{self._fetcher.name} cannot give offset {self._next} of topic {self._topic}, "
                f"partition {self._partition}: {error.str()}"
            )

    def _check_bounds(self) -> None:
        low, high = self._consumer.get_watermark_offsets(self._place(), CALL_SECONDS)
        if self._next < low:
            gap = describe_gap(self._topic, self._partition, self._next, min(low, self._end))
            report_loss(gap, self._skips_lost)
            self._next = low
        elif high < self._end:
            cut = describe_truncation(self._topic, self._partition, self._end - 1, high)
            if not self._skips_lost:
                raise InputError(cut)
            self._end = high

    def _place(self, *offset: int) -> TopicPartition:
        return TopicPartition(self._topic, self._partition, *offset)  # type: ignore[arg-type]


def _offset(message: Any) -> int:
    offset: int = message.offset()
    return offset
