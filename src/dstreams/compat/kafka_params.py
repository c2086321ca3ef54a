"""Turns the settings of Kafka's Java consumers, old and new, into librdkafka's."""

import re
from collections.abc import Mapping
from typing import Any

from dstreams.connectors.kafka.settings import client_config
from dstreams.rdd.context import SparkContext
from dstreams.settings import Settings

# Those that librdkafka knows and that bear on reaching the cluster or on what is read. Java's
# consumers pass over a name that they do not know, so scripts carry all kinds of others.
_KEPT = re.compile(
    r"(security|sasl|ssl|enable\.ssl|enable\.sasl)\..*|client\.(id|rack)|group\.id|debug"
    r"|isolation\.level|auto\.offset\.reset|check\.crcs|broker\.address\.family"
    r"|fetch\.message\.max\.bytes|max\.partition\.fetch\.bytes"
)
_JAAS_OPTION = re.compile(r"""\b(username|password)\s*=\s*(["'])((?:\\.|(?!\2).)*)\2""")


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
    kept = {name: value for name, value in params.items() if _KEPT.fullmatch(name)}
    for name, _, value in _JAAS_OPTION.findall(kept.pop("sasl.jaas.config", "")):
        kept[f"sasl.{name}"] = re.sub(r"\\(.)", r"\1", value)
    if kept.get("ssl.endpoint.identification.algorithm") == "":
        kept["ssl.endpoint.identification.algorithm"] = "none"
    kept["auto.offset.reset"] = str(kept.get("auto.offset.reset", "largest")).lower()
    kept |= settings.family(Settings.KAFKA_CONFIG)
    return client_config(brokers, kept, "KafkaUtils")
