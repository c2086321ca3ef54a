"""The sources of `kafkaStream` and `kafkaFrameStream`. The client library loads on first use."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from dstreams.connectors.kafka.settings import Brokers, Config, client_config
from dstreams.streaming.source import Source

if TYPE_CHECKING:
    import polars as pl

    from dstreams.connectors.kafka.beginning import Start
    from dstreams.connectors.kafka.reading import Shape

Decoder = Callable[[bytes], Any]


def kafka_records(
    brokers: Brokers,
    topics: str | Iterable[str],
    fields: str | Sequence[str] | None,
    decoders: tuple[Decoder, Decoder],
    start: "Start",
    group: str | None,
    skips_lost: bool,
    config: Config | None,
) -> Source:
    config = client_config(brokers, config, "kafkaStream")
    from dstreams.connectors.kafka.rows import Rows

    return kafka_source(config, topics, Rows(fields, *decoders), start, group, skips_lost)


def kafka_frames(
    brokers: Brokers,
    topics: str | Iterable[str],
    format: str,
    schema: Any,
    fields: Sequence[str] | None,
    options: dict[str, Any],
    start: "Start",
    group: str | None,
    skips_lost: bool,
    config: Config | None,
) -> tuple[Source, "pl.Schema"]:
    config = client_config(brokers, config, "kafkaFrameStream")
    from dstreams.connectors.kafka.frames import FrameRows

    shape = FrameRows(format, schema, fields, options)
    return kafka_source(config, topics, shape, start, group, skips_lost), shape.schema


def kafka_source(
    config: Config,
    topics: str | Iterable[str],
    shape: "Shape",
    start: "Start",
    group: str | None = None,
    skips_lost: bool = False,
) -> Source:
    from dstreams.connectors.kafka.source import KafkaSource

    config = {**config, "group.id": group} if group else config
    return KafkaSource(config, topics, shape, start, skips_lost)
