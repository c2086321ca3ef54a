"""Turns the settings of Kafka's Java consumers, old and new, into librdkafka's."""

from collections.abc import Mapping
from typing import Any

from dstreams.connectors.kafka.java_settings import consumer_settings
from dstreams.connectors.kafka.settings import client_config
from dstreams.rdd.context import SparkContext
from dstreams.settings import Settings


def client_settings(context: SparkContext, params: Mapping[str, Any], user: str) -> dict[str, Any]:
    """What `--conf` gives replaces the script's own, so that a script runs unchanged."""
    if not isinstance(params, Mapping):
        raise TypeError(
            "kafkaParams must be a dict, such as {'metadata.broker.list': 'host:9092'}."
        )
    settings = context.runtime.settings
    brokers = (
        settings.kafka_brokers
        or params.get("metadata.broker.list")
        or params.get("bootstrap.servers")
    )
    if not brokers:
        raise ValueError(
            f"{user} needs Kafka's brokers. Run the job with --conf "
            f"{Settings.kafka_brokers.name}=HOST:PORT, or put metadata.broker.list in kafkaParams."
        )
    kept = consumer_settings(params)
    kept["auto.offset.reset"] = str(kept.get("auto.offset.reset", "largest")).lower()
    kept |= settings.family(Settings.KAFKA_CONFIG)
    return client_config(brokers, kept, "KafkaUtils")
