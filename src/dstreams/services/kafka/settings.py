"""Checks the brokers, topics and client settings that a user gives."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from dstreams.services.extras import require

Brokers = str | Iterable[str]
Config = Mapping[str, Any]

_BROKER = re.compile(r"(?i)((sasl_)?(plaintext|ssl)://)?(\[[\w:.%]+\]|[\w.-]+)(:\d{1,5})?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


def client_config(brokers: Brokers, config: Config | None, user: str) -> dict[str, Any]:
    require("confluent_kafka", "kafka", user)
    text = brokers if isinstance(brokers, str) else ",".join(brokers)
    addresses = [address.strip() for address in text.split(",") if address.strip()]
    if not addresses or not all(map(_BROKER.fullmatch, addresses)):
        # What was given is not shown, since it may be a URL with a password.
        raise ValueError(
            f"{user} needs its brokers as 'host:port,host:port'. "
            "A user and a password go in config, as sasl.username and sasl.password."
        )
    if not isinstance(config, Mapping | None):
        raise TypeError(f"The config of {user} must be a dict of librdkafka's settings.")
    return {**(config or {}), "bootstrap.servers": ",".join(addresses)}


def checked_topic(topic: str) -> str:
    if not isinstance(topic, str) or not _TOPIC.fullmatch(topic):
        raise ValueError(
            f"{topic!r} is not the name of a topic, which has up to 249 letters, digits, dots, "
            "dashes and underscores."
        )
    return topic
