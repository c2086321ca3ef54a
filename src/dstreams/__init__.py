"""Spark Streaming's model in Python, with no JVM."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dstreams import agg
    from dstreams.engine.hashing import portable_hash
    from dstreams.rdd.accumulators import Accumulator, AccumulatorParam
    from dstreams.rdd.broadcast import Broadcast
    from dstreams.rdd.conf import SparkConf
    from dstreams.rdd.context import SparkContext
    from dstreams.rdd.dataset import RDD
    from dstreams.rdd.storage_level import StorageLevel
    from dstreams.state.mapping import State
    from dstreams.state.spec import StateSpec
    from dstreams.streaming.clocks import ManualClock
    from dstreams.streaming.context import StreamingContext
    from dstreams.streaming.dstream import DStream
    from dstreams.streaming.frame_stream import FrameStream

__all__ = [
    "RDD",
    "Accumulator",
    "AccumulatorParam",
    "Broadcast",
    "DStream",
    "FrameStream",
    "ManualClock",
    "SparkConf",
    "SparkContext",
    "State",
    "StateSpec",
    "StorageLevel",
    "StreamingContext",
    "agg",
    "portable_hash",
]

# Imported on first use: a worker starts sooner, and only jobs with frames load Polars.
_HOMES = {
    "RDD": "rdd.dataset",
    "Accumulator": "rdd.accumulators",
    "AccumulatorParam": "rdd.accumulators",
    "Broadcast": "rdd.broadcast",
    "DStream": "streaming.dstream",
    "FrameStream": "streaming.frame_stream",
    "ManualClock": "streaming.clocks",
    "SparkConf": "rdd.conf",
    "SparkContext": "rdd.context",
    "State": "state.mapping",
    "StateSpec": "state.spec",
    "StorageLevel": "rdd.storage_level",
    "StreamingContext": "streaming.context",
    "portable_hash": "engine.hashing",
}


def __getattr__(name: str) -> Any:
    if name == "agg":
        return importlib.import_module("dstreams.agg")
    if name not in _HOMES:
        raise AttributeError(f"module 'dstreams' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dstreams.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
