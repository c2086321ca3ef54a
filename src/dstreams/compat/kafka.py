"""Spark 2's `pyspark.streaming.kafka`, on the Kafka source."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from dstreams.api.context import StreamingContext
from dstreams.api.dstream import DStream
from dstreams.compat.kafka_params import client_settings
from dstreams.connectors.kafka.inputs import kafka_source
from dstreams.connectors.kafka.ranges import KafkaRDD, OffsetRange, Range
from dstreams.connectors.kafka.settings import checked_topic
from dstreams.rdd.context import SparkContext
from dstreams.rdd.storage_level import StorageLevel

if TYPE_CHECKING:
    from dstreams.connectors.kafka.reading import Shape

Decoder = Callable[[bytes | None], Any]
Params = Mapping[str, Any]

# The brokers, group and topic that each job's createStream calls read.
_claims: WeakKeyDictionary[StreamingContext, set[tuple[str, str, str]]] = WeakKeyDictionary()


def utf8_decoder(s: bytes | None) -> str | None:
    return None if s is None else s.decode()


class TopicAndPartition(NamedTuple):
    topic: str
    partition: int

    # Spark has only these two, so scripts use them.
    @property
    def _topic(self) -> str:
        return self.topic

    @property
    def _partition(self) -> int:
        return self.partition


class Broker(NamedTuple):
    host: str
    port: int


@dataclass(repr=False, eq=False)
class KafkaMessageAndMetadata:
    """What a `messageHandler` is given. The key and the message are decoded when they are read."""

    topic: str
    partition: int
    offset: int
    _rawKey: bytes | None
    _rawMessage: bytes | None
    _keyDecoder: Decoder = utf8_decoder
    _valueDecoder: Decoder = utf8_decoder

    @property
    def key(self) -> Any:
        return self._keyDecoder(self._rawKey)

    @property
    def message(self) -> Any:
        return self._valueDecoder(self._rawMessage)

    def __repr__(self) -> str:
        return (
            f"KafkaMessageAndMetadata(topic: {self.topic}, partition: {self.partition}, "
            f"offset: {self.offset}, key and message...)"
        )


class KafkaUtils:
    """Records are (key, value) pairs. As in Spark, a decoder is also called with None."""

    @staticmethod
    def createDirectStream(
        ssc: StreamingContext,
        topics: Iterable[str],
        kafkaParams: Params,
        fromOffsets: Mapping[tuple[str, int], int] | None = None,
        keyDecoder: Decoder = utf8_decoder,
        valueDecoder: Decoder = utf8_decoder,
        messageHandler: Callable[[KafkaMessageAndMetadata], Any] | None = None,
    ) -> DStream:
        settings = client_settings(ssc.sparkContext, kafkaParams, "createDirectStream")
        from dstreams.connectors.kafka.beginning import OnlyThese

        start = OnlyThese(fromOffsets) if fromOffsets else settings["auto.offset.reset"]
        shape = _shape(keyDecoder, valueDecoder, messageHandler)
        return ssc.stream(kafka_source(settings, topics, shape, start))

    @staticmethod
    def createStream(
        ssc: StreamingContext,
        zkQuorum: str,
        groupId: str,
        topics: Mapping[str, int],
        kafkaParams: Params | None = None,
        storageLevel: StorageLevel = StorageLevel.MEMORY_AND_DISK_2,
        keyDecoder: Decoder = utf8_decoder,
        valueDecoder: Decoder = utf8_decoder,
    ) -> DStream:
        """Goes on from the group's offsets. ZooKeeper is never contacted."""
        if not isinstance(topics, Mapping):
            raise TypeError("topics must be a dict, such as {'events': 1}.")
        params = {**(kafkaParams or {}), "group.id": groupId}
        settings = client_settings(
            ssc.sparkContext, params, "createStream, which cannot ask ZooKeeper,"
        )
        # Scripts unite several streams of one group, which divide a topic between them.
        claims = _claims.setdefault(ssc, set())
        wanted = {(settings["bootstrap.servers"], groupId, topic) for topic in topics}
        if wanted and wanted <= claims:
            return ssc.queueStream([])
        own = [topic for _, _, topic in wanted - claims]
        claims |= wanted
        shape = _shape(keyDecoder, valueDecoder, None)
        return ssc.stream(kafka_source(settings, own, shape, None))

    @staticmethod
    def createRDD(
        sc: SparkContext,
        kafkaParams: Params,
        offsetRanges: Iterable[OffsetRange],
        leaders: Mapping[TopicAndPartition, Broker] | None = None,
        keyDecoder: Decoder = utf8_decoder,
        valueDecoder: Decoder = utf8_decoder,
        messageHandler: Callable[[KafkaMessageAndMetadata], Any] | None = None,
    ) -> KafkaRDD:
        """One partition for each range. The client finds the leaders itself."""
        settings = client_settings(sc, kafkaParams, "createRDD")
        from dstreams.connectors.kafka.reading import fixed_rdd

        ranges = [
            Range(checked_topic(one.topic), one.partition, one.fromOffset, one.untilOffset)
            for one in offsetRanges
        ]
        return fixed_rdd(sc, settings, _shape(keyDecoder, valueDecoder, messageHandler), ranges)


def _shape(key: Decoder, value: Decoder, handler: Callable[[Any], Any] | None) -> "Shape":
    from dstreams.connectors.kafka.rows import Rows

    if handler is None and key is value is utf8_decoder:
        return Rows(["key", "value"], bytes.decode, bytes.decode)
    return _Handled(key, value, handler)


@dataclass
class _Handled:
    key_decoder: Decoder
    value_decoder: Decoder
    handler: Callable[[Any], Any] | None
    least_messages: int = 1

    def __call__(self, messages: list[Any], where: Range) -> list[Any]:
        key, value, handler = self.key_decoder, self.value_decoder, self.handler
        if handler is None:
            return [(key(one.key()), value(one.value())) for one in messages]
        topic, partition, wrap = where.topic, where.partition, KafkaMessageAndMetadata
        return [
            handler(wrap(topic, partition, one.offset(), one.key(), one.value(), key, value))
            for one in messages
        ]
