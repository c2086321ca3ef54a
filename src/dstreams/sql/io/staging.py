"""Writes to a sink that belong to no query."""

import secrets
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from dstreams.rdd.rdd import RDD
from dstreams.streaming.sink import Delivery, Sink

# Writes share one name, so that they share their connections.
RUN = secrets.token_hex(8)
_clock = threading.local()


def stage(frames: RDD, sink: Sink) -> tuple[Delivery, RDD]:
    """The first half of a write that belongs to no query. `sink.publish` is the second."""
    _clock.time = now = max(time.time_ns() // 1_000_000, getattr(_clock, "time", 0) + 1)
    delivery = Delivery(RUN, f"write-{threading.get_ident()}", now)
    delivery = delivery.chained(secrets.token_hex(8), None, is_durable=False)
    staged = frames.mapPartitionsWithIndex(partial(_staged, sink, delivery)).cache()
    counts = staged.mapPartitions(lambda items: [sum(1 for _ in items)]).collect()
    delivery.partitions = tuple(index for index, count in enumerate(counts) if count)
    return delivery, staged


def deliver(frames: RDD, sink: Sink) -> None:
    delivery, staged = stage(frames, sink)
    if delivery.partitions:
        sink.publish(delivery, staged)


def _staged(sink: Sink, delivery: Delivery, index: int, frames: Iterator[Any]) -> Any:
    return sink.stage_frames(delivery.of_partition(index), frames)
