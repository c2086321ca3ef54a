"""Exactly-once outputs, for `saveTo`."""

from dstreams.sinks.contract import Delivery, Sink
from dstreams.sinks.files import Files
from dstreams.sinks.hbase import HBase
from dstreams.sinks.kafka import Kafka
from dstreams.sinks.redis import Redis
from dstreams.sinks.sql import Sql

__all__ = ["Delivery", "Files", "HBase", "Kafka", "Redis", "Sink", "Sql"]
