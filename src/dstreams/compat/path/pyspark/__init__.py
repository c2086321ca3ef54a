"""dstreams, under PySpark's names."""

from dstreams import (
    RDD,
    Accumulator,
    AccumulatorParam,
    Broadcast,
    SparkConf,
    SparkContext,
    StorageLevel,
)

__all__ = [
    "RDD",
    "Accumulator",
    "AccumulatorParam",
    "Broadcast",
    "SparkConf",
    "SparkContext",
    "StorageLevel",
]
