"""What the rules that take whole records need of rows and of frames."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from dstreams.pipeline.flow import Flow

# The key, the left time, and the left and right values. With no match, the right one is None.
Match = tuple[Any, int, Any, Any]


class Arrivals(NamedTuple):
    keys: Sequence[Any]
    times: Sequence[int]
    records: Any


class Records(Protocol):
    @property
    def layout(self) -> str: ...

    def receive(self, flow: Flow) -> Iterator[Arrivals]: ...

    def only(self, arrivals: Arrivals, is_kept: Sequence[bool]) -> Iterable[Any]:
        """A chunk of some of the records."""

    def values(self, arrivals: Arrivals) -> Sequence[Any]:
        """The records, as values that state can hold."""

    def joined(self, right: Any, matches: Sequence[Match]) -> Iterable[Any]:
        """A chunk of a join's output. `right` is of the same class."""
