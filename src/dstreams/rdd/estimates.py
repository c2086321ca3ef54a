"""The approximate actions."""

import math
from functools import partial
from typing import Any, Self

from dstreams.engine.hashing import portable_hashes
from dstreams.pipeline.flow import Flow, Portion
from dstreams.rdd import primitives
from dstreams.rdd.primitives import AnyRDD
from dstreams.stored import stored

_LEAST_ERROR = 0.000017


@stored
class BoundedFloat(float):
    """A number, with the bounds that it lies between at some confidence."""

    confidence: float
    low: float
    high: float

    def __new__(cls, mean: float, confidence: float, low: float, high: float) -> Self:
        number = super().__new__(cls, mean)
        number.confidence, number.low, number.high = confidence, low, high
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return BoundedFloat, (float(self), self.confidence, self.low, self.high)


def count_distinct(rdd: AnyRDD, deviation: float) -> int:
    if not deviation >= _LEAST_ERROR:
        raise ValueError(f"relativeSD must be {_LEAST_ERROR:f} or more. Or use distinct().count().")
    size = math.ceil(deviation**-2) + 2
    hashes = sorted(set().union(*primitives.summaries(rdd, partial(_smallest_hashes, size))))
    if len(hashes) < size:
        return len(hashes)
    share: float = (hashes[size - 1] + 2**63) / 2**64
    return round((size - 1) / share)


def exactly(value: float) -> BoundedFloat:
    return BoundedFloat(value, 1.0, value, value)


def _smallest_hashes(size: int, flow: Flow) -> list[int]:
    smallest: list[int] = []
    for rows in flow.portions(Portion(count=max(size, 16384))):
        records = list(set(rows))
        # The portable hash is 0 for classes that it does not know.
        hashes = (
            value or (0 if record is None else hash(record))
            for record, value in zip(records, portable_hashes(records), strict=True)
        )
        # Hashing as tuples spreads neighbouring values over 64 bits.
        spread = map(hash, zip(map(hash, zip(hashes))))
        if len(smallest) == size:
            spread = filter(smallest[-1].__gt__, spread)  # type: ignore[assignment]
        smallest = sorted({*smallest, *spread})[:size]
    return smallest
