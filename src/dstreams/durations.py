"""Durations, which users give as seconds, a timedelta or text, and we keep in milliseconds."""

import math
import numbers
import re
from datetime import timedelta

Duration = float | timedelta | str

_UNITS = {
    0.001: ("ms", "millisecond", "milliseconds"),
    1: ("s", "sec", "second", "seconds"),
    60: ("m", "min", "minute", "minutes"),
    3600: ("h", "hour", "hours"),
    86_400: ("d", "day", "days"),
    604_800: ("w", "week", "weeks"),
}
_SECONDS_IN = {name: seconds for seconds, names in _UNITS.items() for name in names}
_AMOUNT = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]+)?)\s*([a-z]+)\s*")


def milliseconds(duration: Duration, what: str, least: float = 1) -> int:
    if isinstance(duration, str):
        duration = _seconds_of_text(duration, what)
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"{what} is {duration!r}. Give a number of seconds, or a timedelta.")
    if not math.isfinite(seconds) or round(seconds * 1000) < least:
        bound = f"at least {least / 1000:g} s, and " if math.isfinite(least) else ""
        raise ValueError(f"{what} is {seconds} s. It must be {bound}finite.")
    return round(seconds * 1000)


def _seconds_of_text(text: str, what: str) -> float:
    """A leading minus applies to all of it. Months and years have no fixed length."""
    rest = text.strip().lower()
    sign = -1 if rest.startswith("-") else 1
    rest = rest.removeprefix("-")
    amounts = _AMOUNT.findall(rest)
    if not amounts or _AMOUNT.sub("", rest) or any(unit not in _SECONDS_IN for _, unit in amounts):
        raise ValueError(
            f"{what} is {text!r:.80}. Give a number of seconds, a timedelta, or text such as "
            "'10 minutes' or '1h 30min', with units from milliseconds to weeks."
        )
    return sign * sum(float(number) * _SECONDS_IN[unit] for number, unit in amounts)
