"""Random samples. The seed is fixed on the driver, so a recomputed partition gets the same one."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from dstreams.rdd.primitives import AnyRDD

# Above this mean, exp(-mean) is too small to compare a product of random numbers with.
_POISSON_STEP = 500.0


def sample(rdd: AnyRDD, replace: bool, fraction: float, seed: int | None) -> AnyRDD:
    _check_fractions([fraction])
    return _sampled(rdd, partial(_sample, replace, fraction), seed)


def sample_by_key(
    rdd: AnyRDD, replace: bool, fractions: Mapping[Any, float], seed: int | None
) -> AnyRDD:
    _check_fractions(fractions.values())
    return _sampled(rdd, partial(_sample_by_key, replace, fractions), seed)


def split(rdd: AnyRDD, weights: Sequence[float], seed: int | None) -> list[AnyRDD]:
    _check_fractions(weights)
    if not sum(weights):
        raise ValueError("randomSplit needs at least one weight above 0.")
    seed = random.getrandbits(63) if seed is None else seed
    sums = list(itertools.accumulate(weights, initial=0.0))
    shares = itertools.pairwise(total / sums[-1] for total in sums)
    return [_sampled(rdd, partial(_between, low, high), seed) for low, high in shares]


def _sampled(rdd: AnyRDD, pick: Callable[..., Iterable[Any]], seed: int | None) -> AnyRDD:
    seed = random.getrandbits(63) if seed is None else seed
    return rdd.mapPartitionsWithIndex(partial(_seeded, pick, seed), True)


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
