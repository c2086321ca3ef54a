"""Stands in for a job's outputs, and keeps what they are given."""

import sys
from collections.abc import Iterable
from typing import Any

from dstreams.rdd.rdd import RDD
from dstreams.streaming.graph import Batch
from dstreams.streaming.sink import Delivery, Sink
from dstreams.testing.launches import seconds

# The records of each batch, by its time in seconds.
Batches = dict[float, list[Any]]


def is_frame(value: Any) -> bool:
    return "polars" in sys.modules and isinstance(value, sys.modules["polars"].DataFrame)


def as_rows(records: Iterable[Any]) -> list[Any]:
    return [row for one in records for row in (one.to_dicts() if is_frame(one) else [one])]


class Recorder(Sink):
    """Exactly-once, since a batch that comes again takes its own place."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def __reduce__(self) -> tuple[Any, ...]:
        # Tasks only stage, and need none of what has been recorded.
        return Sink, ()

    def publish(self, delivery: Delivery, staged: RDD) -> None:
        self._batches[seconds(delivery.time / 1000)] = as_rows(staged.collect())

    def instead_of_callback(self, batch: Batch, made: Any) -> None:
        rdd = made if isinstance(made, RDD) else made.rdd()
        self.publish(Delivery("", "", batch.time), rdd)
