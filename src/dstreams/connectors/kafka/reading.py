"""The RDD of some ranges: each task fetches one, and turns its messages into records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from confluent_kafka import Message

from dstreams.connectors.kafka.fetching import Fetcher
from dstreams.connectors.kafka.offsets import Admin, Directory
from dstreams.connectors.kafka.ranges import KafkaRDD, Range
from dstreams.connectors.kafka.settings import Config
from dstreams.engine.closures import Blob
from dstreams.engine.lineage import Node
from dstreams.engine.recipes import Given
from dstreams.engine.task import Task
from dstreams.errors import InputError, OutageError, ServiceError
from dstreams.pipeline.chunks import Frame
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.rejects import Rejects, Traced, handle_failure
from dstreams.rdd.context import SparkContext
from dstreams.sites import Site, calling_site

_MOST_GATHERED_BYTES = 8 << 20


class Shape(Protocol):
    """Makes a chunk from messages of one partition."""

    # How many it would rather wait for.
    least_messages: int

    def __call__(self, messages: list[Message], where: Range) -> list[Any] | Frame: ...


@dataclass
class Reader:
    fetcher: Fetcher
    shape: Shape
    skips_lost: bool

    def rdd(self, context: SparkContext, ranges: Sequence[Range]) -> KafkaRDD:
        site = calling_site()
        blob = context.runtime.driver.packer.pack(self, site)
        operators = [_ReadRange(blob, one, site) for one in ranges]
        rdd = KafkaRDD(context, Node(Given(lambda: operators), site))
        rdd.ranges = list(ranges)
        return rdd

    def messages(self, wanted: Range) -> Iterator[list[Message]]:
        gathered: list[Message] = []
        size = 0
        for messages in self.fetcher.messages(wanted, self.skips_lost):
            gathered += messages
            if len(gathered) < self.shape.least_messages:
                size += sum(map(len, messages))
                if size < _MOST_GATHERED_BYTES:
                    continue
            yield gathered
            gathered, size = [], 0
        if gathered:
            yield gathered


def fixed_rdd(
    context: SparkContext, config: Config, shape: Shape, ranges: Sequence[Range]
) -> KafkaRDD:
    """An RDD of ranges that a user has chosen, which are checked now."""

    def check(admin: Admin) -> None:
        topics = admin.topics({one.topic for one in ranges})
        for topic, partition, *_ in ranges:
            if not 0 <= partition < topics[topic].partitions:
                raise InputError(f"Topic {topic} has no partition {partition}.")
        places = {(one.topic, one.partition) for one in ranges}
        earliest, latest = admin.earliest(places), admin.latest(places)
        for topic, partition, start, end, *_ in ranges:
            low, high = earliest[topic, partition], latest[topic, partition]
            if not low <= start <= end <= high:
                raise InputError(
                    f"Topic {topic}, partition {partition}, has the offsets from {low} until "
                    f"{high}, so it cannot be read from {start} until {end}."
                )

    Directory(config).call(check)
    return Reader(Fetcher(config), shape, skips_lost=False).rdd(context, ranges)


@dataclass
class _ReadRange:
    reader: Blob
    wanted: Range
    site: Site

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        return Flow(self._chunks(self.reader.shared, task.new_rejects(self.site)))

    def _chunks(self, reader: Reader, rejects: Rejects | None) -> Iterator[list[Any] | Frame]:
        for messages in reader.messages(self.wanted):
            if rejects:
                rejects.seen += len(messages)
            yield from self._shaped(reader.shape, messages, rejects)

    def _shaped(
        self, shape: Shape, messages: list[Message], rejects: Rejects | None
    ) -> list[list[Any] | Frame]:
        """If the messages fail together, halve them until each bad one stands alone."""
        try:
            shaped = shape(messages, self.wanted)
        except (OutageError, ServiceError):  # No message is at fault.
            raise
        except Exception as error:
            if len(messages) == 1:
                record = messages[0].key(), messages[0].value()
                if handle_failure(error, self.site, rejects, record, _origin(messages[0])):
                    return []
                if isinstance(error, UnicodeDecodeError):
                    error.add_note("To read bytes, give keyDecoder=bytes or valueDecoder=bytes.")
                raise
        else:
            if isinstance(shaped, Frame):
                return [shaped]
            chunk = Traced(shaped)
            chunk.origin = lambda index: _origin(messages[index])
            return [chunk]
        half = len(messages) // 2
        halves = messages[:half], messages[half:]
        return [chunk for part in halves for chunk in self._shaped(shape, part, rejects)]


def _origin(message: Message) -> str:
    return f"offset {message.offset()} of topic {message.topic()}, partition {message.partition()}"
