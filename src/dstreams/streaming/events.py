"""What a job tells those who watch it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dstreams.streaming.graph import Input, StreamNode
from dstreams.streaming.source import Amount

if TYPE_CHECKING:
    from dstreams.monitoring.records import Activity


class Planned(NamedTuple):
    """A batch that is about to run. Times are milliseconds, by the job's clock."""

    time: int
    now: int
    # How long after its time it begins. One that makes up for a restart is not late.
    delay: int
    amounts: dict[Input, Amount]
    limit: Amount

    @property
    def bytes(self) -> int:
        return sum(amount.bytes for amount in self.amounts.values())


class Observer:
    """All are called in the thread that runs the batches."""

    def opened(self, templates: Sequence[StreamNode], resumed_after: int | None) -> None:
        """The sources have started. A resumed job gives the time of its last commit."""

    def planning(self) -> None:
        """Work on a batch begins."""

    def started(self, batch: Planned) -> None: ...

    def doing(self, activity: "Activity") -> None:
        """What the batch is busy with from now on."""

    def committed(self, batch: Planned, dead_letters: Sequence[dict[str, Any]]) -> None: ...

    def ended(self, error: BaseException | None) -> None:
        """The job is over. Let go of its templates."""


class Observers(Observer):
    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers

    def opened(self, templates: Sequence[StreamNode], resumed_after: int | None) -> None:
        for observer in self._observers:
            observer.opened(templates, resumed_after)

    def planning(self) -> None:
        for observer in self._observers:
            observer.planning()

    def started(self, batch: Planned) -> None:
        for observer in self._observers:
            observer.started(batch)

    def doing(self, activity: "Activity") -> None:
        for observer in self._observers:
            observer.doing(activity)

    def committed(self, batch: Planned, dead_letters: Sequence[dict[str, Any]]) -> None:
        for observer in self._observers:
            observer.committed(batch, dead_letters)

    def ended(self, error: BaseException | None) -> None:
        observers, self._observers = self._observers, ()
        for observer in observers:
            observer.ended(error)
