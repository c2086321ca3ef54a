"""Spark Streaming's model in Python, with no JVM."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dstreams import agg, sinks, windows
    from dstreams.api.context import StreamingContext
    from dstreams.api.dstream import DStream
    from dstreams.api.frame_stream import FrameStream
    from dstreams.connectors.kafka.record import KafkaRecord
    from dstreams.engine.hashing import portable_hash
    from dstreams.inspection.state import StoredState
    from dstreams.operators.keyed.mapping import State
    from dstreams.operators.keyed.spec import StateSpec
    from dstreams.rdd.accumulators import Accumulator, AccumulatorParam
    from dstreams.rdd.broadcast import Broadcast
    from dstreams.rdd.conf import SparkConf
    from dstreams.rdd.context import SparkContext
    from dstreams.rdd.rdd import RDD
    from dstreams.rdd.result_iterable import ResultIterable
    from dstreams.rdd.spark_files import SparkFiles
    from dstreams.rdd.stat_counter import StatCounter
    from dstreams.rdd.storage_level import StorageLevel
    from dstreams.rdd.task_context import TaskContext
    from dstreams.streaming.clocks import ManualClock
    from dstreams.streaming.listeners import StreamingListener
    from dstreams.streaming.source import Source

__all__ = [
    "RDD",
    "Accumulator",
    "AccumulatorParam",
    "Broadcast",
    "DStream",
    "FrameStream",
    "KafkaRecord",
    "ManualClock",
    "ResultIterable",
    "Source",
    "SparkConf",
    "SparkContext",
    "SparkFiles",
    "StatCounter",
    "State",
    "StateSpec",
    "StorageLevel",
    "StoredState",
    "StreamingContext",
    "StreamingListener",
    "TaskContext",
    "agg",
    "portable_hash",
    "sinks",
    "windows",
]

# Imported on first use: a worker starts sooner, and only jobs with frames load Polars.
_HOMES = {
    "Accumulator": "rdd.accumulators",
    "AccumulatorParam": "rdd.accumulators",
    "Broadcast": "rdd.broadcast",
    "DStream": "api.dstream",
    "FrameStream": "api.frame_stream",
    "KafkaRecord": "connectors.kafka.record",
    "ManualClock": "streaming.clocks",
    "RDD": "rdd.rdd",
    "ResultIterable": "rdd.result_iterable",
    "Source": "streaming.source",
    "SparkConf": "rdd.conf",
    "SparkContext": "rdd.context",
    "SparkFiles": "rdd.spark_files",
    "StatCounter": "rdd.stat_counter",
    "State": "operators.keyed.mapping",
    "StateSpec": "operators.keyed.spec",
    "StorageLevel": "rdd.storage_level",
    "StoredState": "inspection.state",
    "StreamingContext": "api.context",
    "StreamingListener": "streaming.listeners",
    "TaskContext": "rdd.task_context",
    "portable_hash": "engine.hashing",
}


def __getattr__(name: str) -> Any:
    if name in ("agg", "sinks", "windows"):
        return importlib.import_module(f"dstreams.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'dstreams' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dstreams.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
