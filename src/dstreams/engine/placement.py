"""Which worker keeps each partition of state. A move costs a replay, so few are made."""

from bisect import insort


class StatePlacement:
    def __init__(self) -> None:
        self._owners: list[int | None] = []
        # The partitions of each worker, in order.
        self._shares: dict[int, list[int]] = {}

    def of(self, index: int) -> int:
        """There must be a worker. While none comes or goes, they take the partitions in turn."""
        while len(self._owners) <= index:
            self._owners.append(None)
            self._give(len(self._owners) - 1)
        owner = self._owners[index]
        return self._give(index) if owner is None else owner

    def add(self, worker: int) -> None:
        self._shares[worker] = []

    def remove(self, worker: int) -> None:
        """Its partitions are spread over the others, each when it is next needed."""
        for index in self._shares.pop(worker):
            self._owners[index] = None

    def rebalance(self) -> list[tuple[int, int]]:
        """Even out the shares. Return each move as the old home and the partition."""
        moves = []
        while self._shares:
            richest = max(self._shares, key=self._load)
            if self._load(richest) - min(map(self._load, self._shares)) < 2:
                break
            # Low ones move, so that an operator with few partitions is spread as well.
            index = self._shares[richest].pop(1)
            self._give(index)
            moves.append((richest, index))
        return moves

    def _give(self, index: int) -> int:
        worker = self._owners[index] = min(self._shares, key=self._load)
        insort(self._shares[worker], index)
        return worker

    def _load(self, worker: int) -> int:
        return len(self._shares[worker])
