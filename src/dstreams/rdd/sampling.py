"""Random samples. The seed is fixed on the driver, so a recomputed partition gets the same one."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

from dstreams.rdd.ordering import Ordering

# Above this mean, exp(-mean) is too small to compare a product of random numbers with.
_POISSON_STEP = 500.0


class Sampling(Ordering):
    def sample(self, withReplacement: bool, fraction: float, seed: int | None = None) -> Self:
        """Keep each record with a chance of `fraction`; with replacement, that often on average."""
        _check_fractions([fraction])
        return self._sampled(partial(_sample, withReplacement, fraction), seed)

    def sampleByKey(
        self, withReplacement: bool, fractions: Mapping[Any, float], seed: int | None = None
    ) -> Self:
        _check_fractions(fractions.values())
        return self._sampled(partial(_sample_by_key, withReplacement, fractions), seed)

    def randomSplit(self, weights: Sequence[float], seed: int | None = None) -> list[Self]:
        """RDDs that hold each record once between them, sized by the weights."""
        _check_fractions(weights)
        if not sum(weights):
            raise ValueError("randomSplit needs at least one weight above 0.")
        seed = random.getrandbits(63) if seed is None else seed
        sums = list(itertools.accumulate(weights, initial=0.0))
        shares = itertools.pairwise(total / sums[-1] for total in sums)
        return [self._sampled(partial(_between, low, high), seed) for low, high in shares]

    def _sampled(self, pick: Callable[..., Iterable[Any]], seed: int | None) -> Self:
        seed = random.getrandbits(63) if seed is None else seed
        return self.mapPartitionsWithIndex(partial(_seeded, pick, seed), True)


def _check_fractions(fractions: Iterable[float]) -> None:
    for fraction in fractions:
        if not 0 <= fraction < math.inf:
            raise ValueError(f"A fraction or weight must be 0 or more, not {fraction}.")


def _seeded(
    pick: Callable[..., Iterable[Any]], seed: int, index: int, rows: Iterator[Any]
) -> Iterable[Any]:
    return pick(random.Random(f"{seed} {index}").random, rows)


def _between(low: float, high: float, draw: Callable[[], float], rows: Iterator[Any]) -> Any:
    return (row for row in rows if low <= draw() < high)


def _sample(replace: bool, fraction: float, draw: Callable[[], float], rows: Iterator[Any]) -> Any:
    if replace:
        return (row for row in rows for _ in range(_poisson(fraction, draw)))
    return (row for row in rows if draw() < fraction)


def _sample_by_key(
    replace: bool, fractions: Mapping[Any, float], draw: Callable[[], float], rows: Iterator[Any]
) -> Any:
    if replace:
        return (row for row in rows for _ in range(_poisson(fractions[row[0]], draw)))
    return (row for row in rows if draw() < fractions[row[0]])


def _poisson(mean: float, draw: Callable[[], float]) -> int:
    count = 0
    while mean > 0:
        floor, product = math.exp(-min(mean, _POISSON_STEP)), draw()
        while product > floor:
            count += 1
            product *= draw()
        mean -= _POISSON_STEP
    return count
