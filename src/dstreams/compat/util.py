"""Small helpers that PySpark exports, and that libraries built on it import."""

import functools
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from dstreams.rdd.accumulators import AddingAccumulatorParam

T = TypeVar("T")

INT_ACCUMULATOR_PARAM = AddingAccumulatorParam(0)
FLOAT_ACCUMULATOR_PARAM = AddingAccumulatorParam(0.0)
COMPLEX_ACCUMULATOR_PARAM = AddingAccumulatorParam(0j)


class VersionUtils:
    @staticmethod
    def majorMinorVersion(sparkVersion: str) -> tuple[int, int]:
        if not (match := re.fullmatch(r"(\d+)\.(\d+)(\..*)?", sparkVersion)):
            raise ValueError(f"{sparkVersion!r} is no version. Write it like 4.3 or 4.3.0.")
        return int(match[1]), int(match[2])


def is_remote_only() -> bool:
    return False


def since(version: str | float) -> Callable[[T], T]:
    """A decorator that leaves the function as it is."""
    return lambda function: function


def keyword_only(func: Callable[..., T]) -> Callable[..., T]:
    """Make a method take only keywords, and keep those of its last call in `_input_kwargs`."""

    @functools.wraps(func)
    def method(self: Any, *positional: Any, **keywords: Any) -> T:
        if positional:
            raise TypeError(f"{func.__name__} takes its arguments by name only.")
        self._input_kwargs = keywords
        return func(self, **keywords)

    return method


def rddToFileName(prefix: str, suffix: str | None, timestamp: datetime | int) -> str:
    """The folder that `saveAsTextFiles` makes for a batch."""
    if isinstance(timestamp, datetime):
        timestamp = round(timestamp.timestamp() * 1e6) // 1000
    return f"{prefix}-{timestamp}" if suffix is None else f"{prefix}-{timestamp}.{suffix}"
