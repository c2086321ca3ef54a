"""Windows in event time, for `windowAggregate`. Each holds its start and not its end."""

import math

from dstreams.durations import Duration
from dstreams.operators.event_time.times import microseconds
from dstreams.operators.event_time.windows.shapes import Fixed, Session

__all__ = ["session", "sliding", "tumbling"]

_MOST_PANES = 100_000


def tumbling(size: Duration, *, offset: Duration = 0) -> Fixed:
    """Windows end to end. One starts `offset` after the epoch, which is midnight in UTC."""
    return sliding(size, size, offset=offset)


def sliding(size: Duration, slide: Duration, *, offset: Duration = 0) -> Fixed:
    """Windows that overlap: one starts at every `slide`."""
    length, step = microseconds(size, "The window"), microseconds(slide, "The slide")
    if step > length:
        raise ValueError(
            f"The slide of {step / 1e6:g} s is longer than the window of {length / 1e6:g} s, so "
            "some records would be in no window. Give the size first: sliding(60, 10)."
        )
    shape = Fixed(length, step, microseconds(offset, "The offset", -math.inf) % step)
    if length // shape.pane > _MOST_PANES:
        raise ValueError(
            f"Each window would have {length // shape.pane:,} panes, and the most is "
            f"{_MOST_PANES:,}. Choose a longer slide, which divides the size."
        )
    return shape


def session(gap: Duration) -> Session:
    """A key's records that are up to `gap` apart. It ends `gap` after the last of them."""
    return Session(microseconds(gap, "The gap"))
