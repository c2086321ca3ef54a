"""The count, mean, spread and extremes of some numbers, in one pass."""

import copy
import math
import sys
from collections.abc import Iterable
from itertools import islice
from operator import mul
from typing import Any, Self

from dstreams.stored import stored

_RUN_LENGTH = 4096


@stored
class StatCounter:
    """Values may be NumPy arrays, which are summarised element by element."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.n = 0
        self.mu: Any = 0.0
        # The sum of squared distances from the mean.
        self.m2: Any = 0.0
        self.minValue: Any = math.inf
        self.maxValue: Any = -math.inf
        remaining = iter(() if values is None else values)
        while run := list(islice(remaining, _RUN_LENGTH)):
            self._add_run(run)

    def merge(self, value: Any) -> Self:
        return self._add(1, value, 0.0, value, value)

    def mergeStats(self, other: "StatCounter") -> Self:
        if not isinstance(other, StatCounter):
            raise TypeError("mergeStats needs a StatCounter. Use merge() for one value.")
        if not other.n:
            return self
        return self._add(other.n, other.mu, other.m2, other.minValue, other.maxValue)

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def count(self) -> int:
        return self.n

    def mean(self) -> Any:
        return self.mu

    def sum(self) -> Any:
        return self.n * self.mu

    def min(self) -> Any:
        return self.minValue

    def max(self) -> Any:
        return self.maxValue

    def variance(self) -> Any:
        return self.m2 / self.n if self.n else math.nan

    def sampleVariance(self) -> Any:
        return self.m2 / (self.n - 1) if self.n > 1 else math.nan

    def stdev(self) -> Any:
        return _root(self.variance())

    def sampleStdev(self) -> Any:
        return _root(self.sampleVariance())

    def asDict(self, sample: bool = False) -> dict[str, Any]:
        """As in PySpark, the spread is that of a sample unless `sample` is true."""
        variance = self.variance() if sample else self.sampleVariance()
        return {
            "count": self.n,
            "mean": self.mu,
            "sum": self.sum(),
            "min": self.minValue,
            "max": self.maxValue,
            "stdev": _root(variance),
            "variance": variance,
        }

    def __repr__(self) -> str:
        extremes = f"max: {self.maxValue}, min: {self.minValue}"
        return f"(count: {self.n}, mean: {self.mu}, stdev: {self.stdev()}, {extremes})"

    def _add_run(self, values: list[Any]) -> None:
        if set(map(type, values)) <= {int, float}:
            mean = sum(values) / len(values)
            distances = [value - mean for value in values]
            squares = sum(map(mul, distances, distances))
            self._add(len(values), mean, squares, min(values), max(values))
        else:
            for value in values:
                self.merge(value)

    def _add(self, count: int, mean: Any, squares: Any, low: Any, high: Any) -> Self:
        shift, share = mean - self.mu, count / (self.n + count)
        self.m2 = self.m2 + squares + self.n * share * shift * shift
        self.mu = self.mu + shift * share
        self.n += count
        if _is_array(mean):
            numpy = sys.modules["numpy"]
            self.minValue = numpy.minimum(self.minValue, low)
            self.maxValue = numpy.maximum(self.maxValue, high)
        else:
            self.minValue, self.maxValue = min(self.minValue, low), max(self.maxValue, high)
        return self


def _is_array(value: Any) -> bool:
    return bool(getattr(value, "ndim", 0))


def _root(value: Any) -> Any:
    return value**0.5 if _is_array(value) else math.sqrt(value)
