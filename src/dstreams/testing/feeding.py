"""Stands in for a job's sources. What a test feeds takes the form that the real one would give."""

import copy
from collections.abc import Sequence
from typing import Any

from dstreams.connectors.feeds import Feed, Feedable
from dstreams.rdd.rdd import RDD
from dstreams.streaming.source import Amount, Source, SourceContext
from dstreams.testing.ends import Which
from dstreams.testing.recording import is_frame


class FedSource(Source):
    """Each batch takes all that has been fed since the last. The log outlives a restart."""

    is_simulated = True

    def __init__(self, real: Source, log: list[Any]) -> None:
        self.description = real.description
        self.keeps_position_if_changed = real.keeps_position_if_changed
        self._feed = real.feed() if isinstance(real, Feedable) else Feed()
        self._log = log

    def feed(self, records: Any, to: Which) -> None:
        records = records.to_dicts() if is_frame(records) else records
        self._log += copy.deepcopy(self._feed.accept(records, to))

    def start(self, surroundings: SourceContext, position: int | None) -> None:
        self._surroundings = surroundings
        self._next = position or 0

    def plan(self, limit: Amount) -> Sequence[int] | None:
        count = min(len(self._log) - self._next, limit.records or len(self._log))
        return self.replay([self._next, self._next + count]) if count > 0 else None

    def replay(self, plan: Sequence[int]) -> Sequence[int]:
        self._next = plan[1]
        return plan

    def read(self, plan: Sequence[int] | None) -> RDD:
        start, end = plan or (0, 0)
        return self._feed.read(self._surroundings, start, self._log[start:end])

    def position(self) -> int:
        return self._next

    def measure(self, plan: Sequence[int]) -> Amount:
        return Amount(0, plan[1] - plan[0])

    def lagging(self) -> list[str]:
        return [""] if self._next < len(self._log) else []
