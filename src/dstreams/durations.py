"""Durations, which users give in seconds or as timedelta, and we keep in milliseconds."""

import math
import numbers
from datetime import timedelta

Duration = float | timedelta


def milliseconds(duration: Duration, what: str, least: float = 1) -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"{what} is {duration!r}. Give a number of seconds, or a timedelta.")
    if not math.isfinite(seconds) or round(seconds * 1000) < least:
        bound = f"at least {least / 1000:g} s, and " if math.isfinite(least) else ""
        raise ValueError(f"{what} is {seconds} s. It must be {bound}finite.")
    return round(seconds * 1000)
