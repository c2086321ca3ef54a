"""One message of a topic."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dstreams.stored import stored


@stored
class KafkaRecord(NamedTuple):
    """What `kafkaStream` gives. `sinks.Kafka` takes it too, and sends the first four fields."""

    key: Any
    value: Any
    headers: Sequence[tuple[str, bytes | None]] = ()
    # In milliseconds since the epoch.
    timestamp: int | None = None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
