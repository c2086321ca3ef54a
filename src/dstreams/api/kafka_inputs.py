"""The methods of StreamingContext that read Kafka. The client library loads when one is called."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from dstreams.api.dstream import DStream
from dstreams.connectors.kafka.settings import Brokers, Config, client_config
from dstreams.rdd.conf import flag_setting
from dstreams.rdd.context import SparkContext
from dstreams.streaming.backpressure import records_per_batch
from dstreams.streaming.graph import Graph, Input

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.api.frame_stream import FrameStream
    from dstreams.connectors.kafka.beginning import Start
    from dstreams.connectors.kafka.reading import Shape


class KafkaInputs:
    _sc: SparkContext
    _graph: Graph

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
        settings = client_config(brokers, config, "kafkaStream")
        from dstreams.connectors.kafka.rows import Rows

        shape = Rows(fields, keyDecoder, valueDecoder)
        source = self._kafka_input(settings, topics, shape, start, group, skipLost, name)
        return DStream(cast("StreamingContext", self), source)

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
        settings = client_config(brokers, config, "kafkaFrameStream")
        from dstreams.api.frame_stream import frames_of_input
        from dstreams.connectors.kafka.frames import FrameRows

        shape = FrameRows(format, schema, fields, options)
        source = self._kafka_input(settings, topics, shape, start, group, skipLost, name)
        return frames_of_input(cast("StreamingContext", self), source, shape.schema)

    def _kafka_input(
        self,
        settings: Config,
        topics: str | Iterable[str],
        shape: "Shape",
        start: "Start",
        group: str | None = None,
        skips_lost: bool = False,
        name: str | None = None,
    ) -> Input:
        from dstreams.connectors.kafka.source import KafkaSource

        conf, interval = self._sc._conf, self._graph.interval
        most = records_per_batch(conf, "spark.streaming.kafka.maxRatePerPartition", interval)
        skips_lost = skips_lost or flag_setting(conf, "dstreams.kafka.skipLost")
        settings = {**settings, "group.id": group} if group else settings
        source = KafkaSource(settings, topics, shape, start, skips_lost, most)
        return Input(self._graph, source, name)
