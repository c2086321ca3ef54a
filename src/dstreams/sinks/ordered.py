"""Sinks that prepare a batch in parallel, and write it in order."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from dstreams.rdd.dataset import RDD
from dstreams.sinks.contract import Delivery, Sink


class OrderedSink(Sink):
    """`stage` checks and encodes each partition, and one call of `write` gets all of them.

    So a bad value stops the batch before its commit, and a key's last record wins even if its
    records are in several partitions.
    """

    takes_frames = True

    def publish(self, delivery: Delivery, staged: RDD) -> None:
        staged.coalesce(1).mapPartitions(partial(_write, self, delivery)).collect()

    def __repr__(self) -> str:
        return f"<sinks.{type(self).__name__} {self.description}>"


def _write(sink: Sink, delivery: Delivery, blocks: Iterator[Any]) -> list[Any]:
    for first in islice(blocks, 1):
        sink.write(delivery, chain([first], blocks))
    return []
