"""A StreamingContext on a manual clock, from its start to its end."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from dstreams.api.context import StreamingContext
from dstreams.api.dstream import DStream
from dstreams.durations import Duration
from dstreams.sites import calling_site, on_behalf_of
from dstreams.streaming.clocks import ManualClock

if TYPE_CHECKING:
    import polars as pl

    from dstreams.api.dstream import FrameStream

Result = TypeVar("Result")


class Launch:
    """For a test that builds its streams itself. Batches are known by their time in seconds.

    The clock begins at `start`. With a checkpoint, the job resumes from it.
    """

    def __init__(
        self,
        ssc: StreamingContext,
        checkpoint: str | os.PathLike[str] | None = None,
        start: float = 0,
    ) -> None:
        self.ssc, self.sc = ssc, ssc.sparkContext
        self.clock = ssc.clock = ManualClock(start)
        if checkpoint:
            ssc.checkpoint(checkpoint, resume=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.ssc.stop(stopSparkContext=False)

    def queue(self, batches: Iterable[Iterable[Any]], partitions: int = 2) -> DStream:
        """A stream with these batches, and then empty ones."""
        rdds = [self.sc.parallelize(batch, partitions) for batch in batches]
        return _for_the_test(self.ssc.queueStream, rdds)

    def generate(
        self, records_at: Callable[[float], Iterable[Any]], partitions: int = 2
    ) -> DStream:
        """A stream whose batch at a time is `records_at(time)`, however the job got there."""
        return _for_the_test(
            self.queue([]).transform,
            lambda at, _: self.sc.parallelize(records_at(seconds(at.timestamp())), partitions),
        )

    def watch(
        self, stream: DStream, arrange: Callable[[list[Any]], Any] = sorted
    ) -> dict[float, Any]:
        """A dict that gains the records of each batch, sorted."""
        return _watched(stream.foreachRDD, lambda rdd: arrange(rdd.collect()))

    def watch_frames(self, stream: "FrameStream") -> dict[float, "pl.DataFrame"]:
        return _watched(stream.foreachFrame, lambda frame: frame)

    def run(self, duration: Duration) -> None:
        """Start the job if need be, and run the batches that fall due in this much time."""
        self.ssc.start()
        if duration:
            self.clock.advance(duration)


def seconds(time: float) -> float:
    """A whole number as an int, which reads better in a failed assertion."""
    return int(time) if time == int(time) else round(time, 3)


def _watched(for_each: Callable[..., None], keep: Callable[[Any], Any]) -> dict[float, Any]:
    seen: dict[float, Any] = {}
    _for_the_test(for_each, lambda at, batch: seen.update({seconds(at.timestamp()): keep(batch)}))
    return seen


def _for_the_test(method: Callable[..., Result], argument: Any) -> Result:
    """So that errors and explanations name the operator, at the test's own line."""
    return on_behalf_of(calling_site()._replace(operator=method.__name__), method, argument)
