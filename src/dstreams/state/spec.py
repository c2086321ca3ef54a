"""What a user gives to `mapWithState`, and what their function is given."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from dstreams.durations import Duration, milliseconds
from dstreams.rdd.base import checked_count, checked_function
from dstreams.state.mapping import State

if TYPE_CHECKING:
    from dstreams.rdd.dataset import RDD


class StateSpec:
    """Start with `StateSpec.function(f)`, and add options to what it returns."""

    def __init__(self, function: Callable[[Any, Any, State], Any]) -> None:
        self._function = checked_function(function)
        self._initial: RDD | Iterable[Any] | None = None
        self._partitions: int | None = None
        self._timeout: int | None = None

    @classmethod
    def function(cls, f: Callable[[Any, Any, State], Any]) -> Self:
        """`f(key, value, state)` is called for each record. Any result but None is emitted."""
        return cls(f)

    def initialState(self, rdd: "RDD | Iterable[Any]") -> Self:
        """Start from these (key, state) pairs."""
        self._initial = rdd
        return self

    def numPartitions(self, numPartitions: int) -> Self:
        self._partitions = checked_count(numPartitions)
        return self

    def timeout(self, idleDuration: Duration) -> Self:
        """Remove a key that has had no record for longer than this, after a last call for it."""
        self._timeout = milliseconds(idleDuration, "The timeout")
        return self
