"""`applyInPandasWithState` in a plan, and the state that it hands out. Times are milliseconds."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from dstreams.sql import types as t
from dstreams.sql.errors import AnalysisException
from dstreams.sql.plan.nodes import Attributes, Unary

if TYPE_CHECKING:
    from dstreams.sql.streaming.groups import StateFunction


class GroupStateTimeout:
    NoTimeout = "NoTimeout"
    ProcessingTimeTimeout = "ProcessingTimeTimeout"
    EventTimeTimeout = "EventTimeTimeout"


@dataclass(frozen=True, eq=False)
class GroupsWithState(Unary):
    """The child has the keys, and then the columns that the function takes."""

    keys: Attributes
    function: "StateFunction"
    state: t.StructType
    mode: str
    timeouts: str

    def __post_init__(self) -> None:
        kinds = [name for name in vars(GroupStateTimeout) if name.endswith("Timeout")]
        if self.timeouts not in kinds:
            raise ValueError(f"timeoutConf is {self.timeouts!r}. Use one of: {', '.join(kinds)}.")
        if not self.child.is_streaming:
            raise AnalysisException("applyInPandasWithState needs a stream. Use applyInPandas.")


class GroupState:
    """Each call of the function clears the key's timeout, unless it sets one again."""

    def __init__(
        self, value: Any, has_timed_out: bool, timeouts: str, now: int, watermark: int | None
    ) -> None:
        self.getOption = value
        self.hasTimedOut = has_timed_out
        self.timeout: int | None = None
        self._timeouts, self._now, self._watermark = timeouts, now, watermark

    @property
    def exists(self) -> bool:
        return self.getOption is not None

    @property
    def get(self) -> Any:
        if not self.exists:
            raise ValueError("The key has no state. Check state.exists first.")
        return self.getOption

    def update(self, newValue: Any) -> None:
        if newValue is None:
            raise ValueError("A state cannot be None. Call remove() to drop it.")
        self.getOption = tuple(map(_plain, newValue))

    def remove(self) -> None:
        self.getOption = None

    def setTimeoutDuration(self, durationMs: int) -> None:
        self._require(GroupStateTimeout.ProcessingTimeTimeout)
        if not isinstance(durationMs, int) or durationMs <= 0:
            raise ValueError(f"The timeout is {durationMs!r}. Give milliseconds, above 0.")
        self.timeout = self._now + durationMs

    def setTimeoutTimestamp(self, timestampMs: int | datetime) -> None:
        self._require(GroupStateTimeout.EventTimeTimeout)
        time = _plain(timestampMs)
        time = int(time.timestamp() * 1000 if isinstance(time, datetime) else time)
        if time <= 0 or time < self.getCurrentWatermarkMs():
            raise ValueError(f"The timeout {time} is before the watermark, {self._watermark}.")
        self.timeout = time

    def getCurrentWatermarkMs(self) -> int:
        if self._watermark is None:
            raise RuntimeError("The stream has no watermark. Call withWatermark before groupBy.")
        return self._watermark

    def getCurrentProcessingTimeMs(self) -> int:
        return self._now

    def _require(self, timeouts: str) -> None:
        if self._timeouts != timeouts:
            raise RuntimeError(f"This timeout needs timeoutConf to be {timeouts}.")


def _plain(value: Any) -> Any:
    """Python's own value for one of pandas or NumPy."""
    if hasattr(value, "to_pydatetime"):
        return value.to_pydatetime()
    return value.tolist() if type(value).__module__ == "numpy" else value
