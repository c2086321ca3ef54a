"""Event times. Inside, each is a whole number of microseconds since the epoch."""

import math
import numbers
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from dstreams.durations import Duration, milliseconds
from dstreams.errors import TimestampError

# What users give and get.
Time = float | datetime
Form = Literal["number", "naive", "aware"]

NANOSECONDS = {"s": 1_000_000_000, "ms": 1_000_000, "us": 1000, "ns": 1}
# Before and after every event time, with room to add durations in 64 bits.
NEVER, FOREVER = -(1 << 62), 1 << 62

_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)
_AWARE_EPOCH = _EPOCH.replace(tzinfo=UTC)
# The years 2 to 9998, so that the windows around a time are datetimes too.
EARLIEST = (datetime(2, 1, 1) - _EPOCH) // _MICROSECOND
LATEST = (datetime(9999, 1, 1) - _EPOCH) // _MICROSECOND


class Mark(NamedTuple):
    """The watermark around one batch."""

    before: int = NEVER
    after: int = NEVER
    # Whether the batch ends a final drain.
    is_final: bool = False
    # How the stream writes its times.
    unit: str = "s"
    form: Form = "number"
    # Whether a record of the batch may be earlier than `before`. Only such a one can be late.
    has_behind: bool = False

    @property
    def earliest(self) -> int:
        """No record of the batch is earlier."""
        return NEVER if self.has_behind else self.before

    @property
    def closing(self) -> int:
        """What ends by this time is complete at the end of the batch."""
        return FOREVER if self.is_final else self.after

    def time(self, micros: int) -> Time:
        """As the stream writes it."""
        if self.form == "number":
            whole, rest = divmod(micros * 1000, NANOSECONDS[self.unit])
            return micros * 1000 / NANOSECONDS[self.unit] if rest else whole
        return (_EPOCH if self.form == "naive" else _AWARE_EPOCH) + micros * _MICROSECOND

    def known(self, micros: int) -> Time | None:
        return None if micros < EARLIEST else self.time(micros)


def microseconds(duration: Duration, what: str, least: float = 1) -> int:
    length = 1000 * milliseconds(duration, what, least)
    if abs(length) > LATEST:
        raise ValueError(f"{what} is over 8,000 years. Durations are in seconds.")
    return length


def to_micros(value: Any, unit: str) -> int:
    kind = type(value)
    if kind is int:
        micros: int = value * NANOSECONDS[unit] // 1000
    elif kind is float and abs(value) < 1e30:
        micros = round(value * (NANOSECONDS[unit] / 1000))
    elif isinstance(value, datetime) and value == value:  # Pandas' NaT is a datetime.
        epoch = _EPOCH if value.utcoffset() is None else _AWARE_EPOCH
        micros = (value - epoch) // _MICROSECOND
    else:
        return to_micros(_plain(value), unit)
    if not EARLIEST <= micros <= LATEST:
        raise unreadable(value, unit)
    return micros


def form_of(value: Any) -> Form:
    plain = value if isinstance(value, datetime) else _plain(value)
    if not isinstance(plain, datetime):
        return "number"
    return "naive" if plain.utcoffset() is None else "aware"


def unreadable(value: Any, unit: str = "s") -> TimestampError:
    if value is None:
        return TimestampError("The event time is missing.")
    if type(value) in (int, float) and abs(value) < 1e30:
        return TimestampError(
            f"The event time {value} is outside the years 2 to 9998, if it counts {unit!r} since "
            'the epoch. Give withWatermark its unit, such as unit="ms".'
        )
    return TimestampError(
        f"{value!r:.100} is no event time. Give a datetime of the years 2 to 9998, ISO 8601 text, "
        "or a number since the epoch."
    )


def _plain(value: Any) -> float | datetime:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
        if math.fabs(value) < 1e30:
            return float(value)
    elif isinstance(value, date) and not isinstance(value, datetime):
        return datetime(value.year, value.month, value.day)
    # Without the dash, ten digits of an epoch could pass for a date and an hour.
    elif isinstance(value, str) and value[4:5] == "-":
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            pass
    raise unreadable(value)
