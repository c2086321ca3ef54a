"""Sinks that prepare a batch in parallel, and write it in order."""

from dstreams.rdd.dataset import RDD
from dstreams.sinks.contract import Delivery, Sink


class OrderedSink(Sink):
    """`stage` checks and encodes each partition, and one call of `write` gets all of them.

    So a bad value stops the batch before its commit, and a key's last record wins even if its
    records are in several partitions.
    """

    takes_frames = True

    def publish(self, delivery: Delivery, staged: RDD) -> None:
        super().publish(delivery, staged.coalesce(1))

    def __repr__(self) -> str:
        return f"<sinks.{type(self).__name__} {self.description}>"
