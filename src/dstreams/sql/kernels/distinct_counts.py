"""HyperLogLog over Spark's hash, with 2**bits registers.

Small and large counts are Spark's own. Between them Spark corrects its estimate from a table of
measurements, and this uses a formula, so the two agree only within the error that was asked for.
"""

import math

import polars as pl

from dstreams.sql.kernels.hashing import hash_columns
from dstreams.sql.kernels.series import where

# Up to these counts, from 4 bits on, the number of empty registers is the better guide.
_SMALL = [10, 20, 40, 80, 220, 400, 900, 1800, 3100, 6500, 15500, 20000, 50000, 120000, 350000]
_RANKS = 64


def marks(values: pl.Series, bits: int) -> pl.Series:
    """The register and the rank of each value, as one number."""
    hashes = hash_columns([values], 64).reinterpret(signed=False)
    rest = 2 ** (64 - bits)
    ranks = (hashes % rest).bitwise_leading_zeros() - bits + 1
    return where(values.is_not_null(), (hashes // rest * _RANKS + ranks).cast(pl.Int32))


def estimate(group: list[int], bits: int) -> int:
    size = 2**bits
    registers = dict(divmod(mark, _RANKS) for mark in sorted(group))
    empty, weight = size - len(registers), sum(2.0**-rank for rank in registers.values())
    alpha = {4: 0.673, 5: 0.697, 6: 0.709}.get(bits, 0.7213 / (1 + 1.079 / size))
    count: float = alpha * size**2 / (weight + empty)
    if empty and (linear := size * math.log(size / empty)) <= _SMALL[bits - 4]:
        count = linear
    elif count < 5 * size:
        # Ertl's series for the weight of the empty registers removes the bias.
        series = sum((empty / size) ** 2**power * 2 ** (power - 1) for power in range(1, 32))
        count = alpha * size**2 / (weight + empty + size * series)
    return math.floor(count + 0.5)
