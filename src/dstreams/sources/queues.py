"""Batches that the program supplies itself."""

from collections import deque
from collections.abc import Iterable

from dstreams.rdd.dataset import RDD
from dstreams.sources.contract import Source


class QueueSource(Source):
    def __init__(self, rdds: Iterable[RDD], one_at_a_time: bool, default: RDD) -> None:
        self._waiting = deque(rdds)
        self._one_at_a_time = one_at_a_time
        self._default = default
        self._planned: list[RDD] = []
        self._taken = 0

    def plan(self) -> tuple[int, int] | None:
        count = min(1, len(self._waiting)) if self._one_at_a_time else len(self._waiting)
        self._planned = [self._waiting.popleft() for _ in range(count)]
        self._taken += count
        return (self._taken - count, self._taken) if count else None

    def read(self, plan: tuple[int, int] | None) -> RDD:
        rdd, *others = self._planned or [self._default]
        # A new RDD, so that caching or storing this batch leaves the user's own as it is.
        return rdd._union(others)

    def position(self) -> int:
        return self._taken

    def stop(self) -> None:
        self._waiting.clear()
