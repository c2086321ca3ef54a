"""Exactly-once outputs, for `saveTo`."""

from dstreams.sinks.contract import Delivery, Sink
from dstreams.sinks.files import Files
from dstreams.sinks.kafka import Kafka
from dstreams.sinks.sql import Sql

__all__ = ["Delivery", "Files", "Kafka", "Sink", "Sql"]
