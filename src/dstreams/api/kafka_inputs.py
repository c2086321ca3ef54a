"""The methods of StreamingContext that read Kafka. The client library loads when one is called."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from dstreams.api.dstream import DStream
from dstreams.connectors.kafka.settings import Brokers, Config
from dstreams.streaming.graph import Input

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.api.frame_stream import FrameStream
    from dstreams.connectors.kafka.beginning import Start


class KafkaInputs:
    def kafkaStream(
        self,
        brokers: Brokers,
        topics: str | Iterable[str],
        *,
        fields: str | Sequence[str] | None = None,
        keyDecoder: Callable[[bytes], Any] = bytes.decode,
        valueDecoder: Callable[[bytes], Any] = bytes.decode,
        start: "Start" = None,
        group: str | None = None,
        skipLost: bool = False,
        config: Config | None = None,
        name: str | None = None,
    ) -> DStream:
        """The committed messages of some topics, each as a `KafkaRecord`.

        With a list of `fields`, each is a plain tuple of those, and with one name, its value.
        """
        from dstreams.connectors.kafka.inputs import kafka_records

        decoders = keyDecoder, valueDecoder
        source = kafka_records(brokers, topics, fields, decoders, start, group, skipLost, config)
        return cast("StreamingContext", self).stream(source, name=name)

    def kafkaFrameStream(
        self,
        brokers: Brokers,
        topics: str | Iterable[str],
        format: str = "json",
        schema: Any = None,
        *,
        fields: Sequence[str] | None = None,
        start: "Start" = None,
        group: str | None = None,
        skipLost: bool = False,
        config: Config | None = None,
        name: str | None = None,
        **options: Any,
    ) -> "FrameStream":
        """Like `kafkaStream`, as Polars frames.

        With "json", the columns are those of the schema, and then any `fields` of the message.
        With "text" or "binary", they are the fields, by default all.
        """
        from dstreams.api.frame_stream import frames_of_input
        from dstreams.connectors.kafka.inputs import kafka_frames

        source, columns = kafka_frames(
            brokers, topics, format, schema, fields, options, start, group, skipLost, config
        )
        ssc = cast("StreamingContext", self)
        return frames_of_input(ssc, Input(ssc.graph, source, name), columns)
