"""The approximate aggregates. Their state is bounded, and does not depend on the order of rows."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
import polars as pl

from dstreams.frames.keys import Integers, key_hashes
from dstreams.frames.values import stored_type
from dstreams.operators.aggregates.kinds import (
    AggregateKind,
    FramePlan,
    Groups,
    Partial,
    Values,
    as_floats,
    present,
)
from dstreams.operators.aggregates.lists import items_of

# The standard error is one over the root of this.
_HASHES_KEPT = 4096
_HASH_RANGE = 1 << 63

# A float is rounded to the first 7 of the 52 bits of its fraction, which leaves 19 with its sign.
_DROPPED_BITS = 45
_MAGNITUDE = (1 << 63) - 1
# In frames, a word has a bucket and then this many bits for its count.
_COUNT_RANGE = 1 << 44
# So that a share such as 0.07 of 100 values is not rounded up to 8.
_JUST_UNDER = 1 - 1e-14


class ApproxDistinct(AggregateKind):
    """Keeps the least hashes. The denser they are, the more distinct values there have been."""

    name = "approxDistinct"

    def plan(self, values: Values) -> FramePlan:
        value = values.expression
        hashes = value.map_batches(_spread, pl.Int64, is_elementwise=True).filter(
            value.is_not_null()
        )
        least = Partial(self._least(hashes), lambda lists, *_: self._least(items_of(lists)))
        return FramePlan([least], self._estimate, (stored_type(values.dtype),))

    def _least(self, hashes: pl.Expr) -> pl.Expr:
        return hashes.unique().bottom_k(_HASHES_KEPT)

    def _estimate(self, hashes: pl.Expr) -> pl.Expr:
        count = hashes.list.len()
        estimate = (float((_HASHES_KEPT - 1) * _HASH_RANGE) / hashes.list.max()).round()
        return pl.when(count < _HASHES_KEPT).then(count).otherwise(estimate).cast(pl.Int64)

    def of_groups(self, groups: Groups) -> Iterable[Any]:
        for hashes in groups.of(_hashes_of_objects(groups.values)):
            yield self.merge(present(hashes), [])

    def merge(self, left: Any, right: Any) -> Any:
        return sorted({*left, *right})[:_HASHES_KEPT]

    def finish(self, result: Any) -> Any:
        if len(result) < _HASHES_KEPT:
            return len(result)
        return round((_HASHES_KEPT - 1) * _HASH_RANGE / max(result))

    def of_parts(self, parts: Sequence[Any], convert: Callable[[Any], Any]) -> Any:
        return self.finish(parts[0])


def _spread(column: pl.Series) -> pl.Series:
    """Hashes that are even from 0 to `_HASH_RANGE`. Alone, an integer would be its own hash."""
    pair = pl.DataFrame({"value": column, "zero": np.zeros(len(column), np.int64)})
    return pl.Series(column.name, key_hashes(pair) & (_HASH_RANGE - 1))


def _hashes_of_objects(values: list[Any]) -> list[int | None]:
    """Text and integers get the hashes that they have in frames."""
    texts = [value for value in values if isinstance(value, str)]
    numbers = [_as_integer(value) for value in values if not isinstance(value, str | None)]
    of_texts = iter(
        _spread(
            pl.Series([t.encode(errors="surrogatepass") for t in texts], dtype=pl.Binary)
        ).to_list()
    )
    of_others = iter(_spread(pl.Series(numbers, dtype=pl.UInt64)).to_list())
    return [
        None if value is None else next(of_texts if isinstance(value, str) else of_others)
        for value in values
    ]


def _as_integer(value: Any) -> int:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        if -(1 << 63) <= value < 1 << 64:
            return int(value) % (1 << 64)
        value = str(int(value)).encode()
    try:
        data = msgspec.msgpack.encode(value, order="deterministic")
    except TypeError:
        raise TypeError(
            f"agg.approxDistinct cannot hash a {type(value).__name__} alike in every worker. "
            "Give it text, a number, or a tuple of those."
        ) from None
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


@dataclass
class Percentile(AggregateKind):
    """Counts the values in buckets: each is rounded to a float with fewer bits."""

    share: float
    name, adds = "percentile", True

    def plan(self, values: Values) -> FramePlan:
        floats = as_floats(self.name, values)
        buckets = floats.map_batches(_bucket_column, pl.Int64, is_elementwise=True)
        runs = buckets.filter(floats.is_not_nan()).sort().rle()
        words = runs.struct.field("value") * _COUNT_RANGE + runs.struct.field("len")
        return FramePlan([Partial(words, self._merged)], self._ranked)

    def _merged(self, lists: pl.Expr, *_: pl.Expr) -> pl.Expr:
        words = items_of(lists).sort()
        buckets = words // _COUNT_RANGE
        is_last = buckets.ne_missing(buckets.shift(-1))
        totals = (words % _COUNT_RANGE).cum_sum().filter(is_last)
        return buckets.filter(is_last) * _COUNT_RANGE + totals - totals.shift(1, fill_value=0)

    def _ranked(self, words: pl.Expr) -> pl.Expr:
        counts = pl.element() % _COUNT_RANGE
        is_reached = counts.cum_sum() >= counts.sum() * (self.share * _JUST_UNDER)
        bucket = words.list.eval(pl.element().filter(is_reached)).list.first() // _COUNT_RANGE
        return (bucket.abs() * (1 << _DROPPED_BITS)).reinterpret(dtype=pl.Float64) * bucket.sign()

    def of_groups(self, groups: Groups) -> Iterable[Any]:
        floats = np.array([math.nan if v is None else float(v) for v in groups.values])
        buckets, is_number = _buckets(floats), ~np.isnan(floats)
        return (Counter(buckets[part][is_number[part]].tolist()) for part in groups.slices)

    def merge(self, left: Any, right: Any) -> Any:
        left.update(right)
        return left

    def finish(self, result: Any) -> Any:
        rank, buckets = sum(result.values()) * (self.share * _JUST_UNDER), sorted(result)
        for bucket, total in zip(buckets, accumulate(map(result.get, buckets)), strict=True):
            if total >= rank:
                return math.copysign(
                    np.int64(abs(bucket) << _DROPPED_BITS).view(np.float64), bucket
                )
        return None

    def of_parts(self, parts: Sequence[Any], convert: Callable[[Any], Any]) -> Any:
        return self.finish(dict(divmod(word, _COUNT_RANGE) for word in parts[0]))


def _buckets(floats: Any) -> Integers:
    """In the order of the floats."""
    bits = floats.view(np.int64)
    magnitudes: Integers = (((bits & _MAGNITUDE) >> (_DROPPED_BITS - 1)) + 1) >> 1
    return np.where(bits < 0, -magnitudes, magnitudes)


def _bucket_column(floats: pl.Series) -> pl.Series:
    return pl.Series(floats.name, _buckets(floats.to_numpy()))
