"""Durations, which users give in seconds or as timedelta, and we keep in milliseconds."""

import math
import numbers
from datetime import timedelta

Duration = float | timedelta


def milliseconds(duration: Duration, what: str) -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"{what} is {duration!r}. Give a number of seconds, or a timedelta.")
    if not math.isfinite(seconds) or round(seconds * 1000) < 1:
        raise ValueError(f"{what} is {seconds} s. It must be at least 0.001 s, and finite.")
    return round(seconds * 1000)
