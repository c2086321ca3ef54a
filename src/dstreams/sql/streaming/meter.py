"""Figures that a batch's tasks report to the driver."""

from typing import Any

from dstreams.rdd.accumulators import AddingAccumulatorParam, new_accumulator


class Meter:
    """A task that is run again counts once. One that a user's second action runs counts twice."""

    def __init__(self) -> None:
        self._readings = new_accumulator([], _Lists([]))

    def report(self, node: str, figure: str, value: Any) -> None:
        self._readings.add([(node, figure, value)])

    def values(self, node: str, figure: str) -> list[Any]:
        return [value for *key, value in self._readings.value if key == [node, figure]]

    def total(self, node: str, figure: str) -> int:
        return sum(self.values(node, figure))

    def reset(self) -> None:
        self._readings.value = []


class _Lists(AddingAccumulatorParam):
    """A class of its own, since the plain one is taken to add numbers."""
