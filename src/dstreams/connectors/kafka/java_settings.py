"""Turns the settings of Kafka's Java clients into librdkafka's."""

import re
from collections.abc import Mapping
from typing import Any

# Those that librdkafka knows and that bear on reaching the cluster, or on what is read or sent.
# Java's clients pass over a name that they do not know, so scripts carry all kinds of others.
_OF_ALL = (
    r"(security|sasl|ssl|enable\.ssl|enable\.sasl)\..*|client\.(id|rack)|debug"
    r"|broker\.address\.family"
)
_OF_CONSUMERS = re.compile(
    rf"{_OF_ALL}|group\.id|isolation\.level|auto\.offset\.reset|check\.crcs"
    r"|fetch\.message\.max\.bytes|max\.partition\.fetch\.bytes"
)
_OF_PRODUCERS = re.compile(rf"{_OF_ALL}|compression\.type|linger\.ms|message\.max\.bytes")
_JAAS_OPTION = re.compile(r"""\b(username|password)\s*=\s*(["'])((?:\\.|(?!\2).)*)\2""")


def consumer_settings(java: Mapping[str, Any]) -> dict[str, Any]:
    return _translated(java, _OF_CONSUMERS)


def producer_settings(java: Mapping[str, Any]) -> dict[str, Any]:
    size = {"message.max.bytes": java["max.request.size"]} if "max.request.size" in java else {}
    return size | _translated(java, _OF_PRODUCERS)


def _translated(java: Mapping[str, Any], known: re.Pattern[str]) -> dict[str, Any]:
    kept = {name: value for name, value in java.items() if known.fullmatch(name)}
    for name, _, value in _JAAS_OPTION.findall(kept.pop("sasl.jaas.config", "")):
        kept[f"sasl.{name}"] = re.sub(r"\\(.)", r"\1", value)
    if kept.get("ssl.endpoint.identification.algorithm") == "":
        kept["ssl.endpoint.identification.algorithm"] = "none"
    return kept
