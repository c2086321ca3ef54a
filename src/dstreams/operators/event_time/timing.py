"""What rows and frames share of a stream with event time."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner, portable_hash
from dstreams.operators.event_time.times import NEVER, Mark, Time, microseconds
from dstreams.operators.event_time.watermarks.node import Watermark
from dstreams.operators.layouts import (
    StoredJoin,
)


class StreamWatermark(NamedTuple):
    """A stream's watermark is the earliest of these, less `lag`. Only a join has several."""

    watermarks: tuple[Watermark, ...]
    lag: int = 0

    @property
    def mark(self) -> Mark:
        """That of the batch that is being made."""
        marks = [watermark.mark for watermark in self.watermarks]
        before = max(NEVER, min(mark.before for mark in marks) - self.lag)
        after = max(NEVER, min(mark.after for mark in marks) - self.lag)
        has_behind = any(mark.has_behind for mark in marks)
        return marks[0]._replace(before=before, after=after, has_behind=has_behind)

    @property
    def delay(self) -> int:
        return max(watermark.policy.delay for watermark in self.watermarks)

    def add_reach(self, reach: Callable[[int], int]) -> None:
        for watermark in self.watermarks:
            watermark.reaches.append(reach)


class EventTimeMethods:
    """The methods that do not depend on the kind of record."""

    _timing: StreamWatermark

    def watermark(self) -> Time | None:
        """As the latest batch left it, or None if there is none yet."""
        return (mark := self._timing.mark).known(mark.after)

    def lateCount(self) -> int:
        """How many records have been late, also before a restart."""
        return sum(watermark.progress.late for watermark in set(self._timing.watermarks))


class JoinBound(NamedTuple):
    """The right time less the left is from `least` to `most`."""

    least: int
    most: int
    keeps_unmatched: bool

    def __str__(self) -> str:
        return str(StoredJoin(*self))

    @classmethod
    def of(cls, within: Duration | Sequence[Duration], how: str) -> "JoinBound":
        if how not in ("inner", "left"):
            raise ValueError(f"how is {how!r}. It must be 'inner' or 'left'.")
        if isinstance(within, str) or not isinstance(within, Sequence):
            most = microseconds(within, "The bound", least=0)
            return cls(-most, most, how == "left")
        ends = [microseconds(end, "The bound", -math.inf) for end in within]
        if len(ends) != 2 or ends[0] > ends[1]:
            raise ValueError(f"within is {within}. Give a duration, or a pair (least, most).")
        return cls(ends[0], ends[1], how == "left")

    def link(
        self, left: StreamWatermark, right: StreamWatermark
    ) -> tuple[StreamWatermark, StreamWatermark]:
        """The timing of the join's input, and that of its output, which has the left times."""
        for one, other in ((left, right), (right, left)):
            one.add_reach(
                lambda time: time + max(self.most, -self.least, self.most - self.least) + 1
            )
            for watermark in one.watermarks:
                watermark.peers += other.watermarks
        both = StreamWatermark((*left.watermarks, *right.watermarks), max(left.lag, right.lag))
        return both, both._replace(lag=both.lag + max(0, self.most))


def by_first_item(partitioner: Partitioner) -> Partitioner:
    """For state whose keys are tuples that begin with the key of the records."""
    return Partitioner(partitioner.numPartitions, _hash_of_first)


def _hash_of_first(key: tuple[Any, ...]) -> int:
    return portable_hash(key[0])
