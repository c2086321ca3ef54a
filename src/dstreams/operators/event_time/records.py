"""What the rules that take whole records need of rows and of frames."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from dstreams.pipeline.flow import Flow

# The key, the left time, and the left and right values. With no match, the right one is None.
Match = tuple[Any, int, Any, Any]

# A record's position in its batch has its partition in the bits above these.
_PARTITION_SHIFT = 40


def first_position(partition: int) -> int:
    return partition << _PARTITION_SHIFT


def partition_of(position: int) -> int:
    return position >> _PARTITION_SHIFT


class Arrivals(NamedTuple):
    keys: Sequence[Any]
    times: Sequence[int]
    positions: Sequence[int]
    records: Any


class LeftOut(NamedTuple):
    """Late records, which a rule emits among its results."""

    # As `Records.evidence` gives it.
    evidence: Any
    # Which of the operator's inputs they came from.
    side: int = 0


class Records(Protocol):
    def receive(self, flow: Flow) -> Iterator[Arrivals]: ...

    def evidence(self, arrivals: Arrivals, is_late: Sequence[bool]) -> Any:
        """What the driver needs to find some of the records in the stream that they came from."""

    def values(self, arrivals: Arrivals) -> Sequence[Any]:
        """The records, as values that state can hold."""

    def join_output(self, right: Any, matches: Sequence[Match]) -> Iterable[Any]:
        """A chunk of a join's output. `right` is of the same class."""
