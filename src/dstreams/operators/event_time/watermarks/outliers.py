"""Tells the times that a partition has really reached from those that are wrong.

The clock cannot: in a backlog, a time may be far ahead of its neighbours and still in the past.
"""

from collections.abc import Iterable

from dstreams.operators.event_time.times import NEVER
from dstreams.operators.event_time.watermarks.splitting import TimeStats

# Less than any mistake of time zone.
_LEAST_GAP = 600_000_000
_MEAN_GAPS = 100


def lonely_gap(stats: TimeStats, delay: int, jump: int) -> int:
    """A time stands alone if no other is this close before it.

    That is less than `jump` only if the records are dense, and went on from further back.
    """
    if not stats.count or stats.newest in stats.tail:
        return jump
    unusual = _MEAN_GAPS * (stats.newest - stats.oldest) // stats.count
    return min(jump, max(delay + _LEAST_GAP, unusual))


def reached(start: int, outline: Iterable[int], jump: int, gap: int) -> int:
    """The last time that steps of up to `jump` lead to from `start`, and that is not alone."""
    last, previous = NEVER, start
    for time in sorted(set(outline)):
        if time > previous + jump:
            break
        if time <= previous + gap:
            last = time
        previous = max(previous, time)
    return last
