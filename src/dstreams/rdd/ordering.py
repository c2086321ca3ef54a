"""Sorting across partitions."""

import bisect
import itertools
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, Self

from dstreams.engine.hashing import Partitioner, portable_hash
from dstreams.engine.sorting import SortByKey
from dstreams.pipeline.flow import Flow
from dstreams.rdd import primitives
from dstreams.rdd.joins import Joins
from dstreams.rdd.pairs import KeyHash, Unary
from dstreams.sites import Site, calling_site

_SAMPLES_PER_RANGE = 40


class Ordering(Joins):
    def sortByKey(
        self, ascending: bool = True, numPartitions: int | None = None, keyfunc: Unary | None = None
    ) -> Self:
        """A stable sort of pairs. Runs a job, to sample the keys."""
        count = primitives.partition_count(self, numPartitions)
        placed = self.coalesce(1) if count == 1 else self._in_ranges(count, ascending, keyfunc)
        return primitives.then(
            placed, SortByKey(keyfunc, ascending, calling_site()), keeps_keys=True
        )

    def sortBy(
        self, keyfunc: Unary, ascending: bool = True, numPartitions: int | None = None
    ) -> Self:
        return self.keyBy(keyfunc).sortByKey(ascending, numPartitions).values()

    def repartitionAndSortWithinPartitions(
        self,
        numPartitions: int | None = None,
        partitionFunc: KeyHash = portable_hash,
        ascending: bool = True,
        keyfunc: Unary | None = None,
    ) -> Self:
        placed = self.partitionBy(numPartitions, partitionFunc)
        return primitives.then(
            placed, SortByKey(keyfunc, ascending, calling_site()), keeps_keys=True
        )

    def _in_ranges(self, count: int, ascending: bool, keyfunc: Unary | None) -> Self:
        size = _SAMPLES_PER_RANGE * max(1, 4 * count // max(1, self.getNumPartitions()))
        summaries = primitives.summaries(self, partial(_sample_keys, size, keyfunc, calling_site()))
        samples = sorted(
            ((k, stride) for keys, stride in summaries for k in keys), key=itemgetter(0)
        )
        ends = list(itertools.accumulate(stride for _, stride in samples))
        ranks = (ends[-1] * i // count for i in range(1, count if samples else 0))
        bounds = [samples[bisect.bisect_right(ends, rank)][0] for rank in ranks]
        return primitives.partitioned(self, Partitioner(count, _Ranges(bounds, ascending, keyfunc)))


@dataclass(eq=False)
class _Ranges:
    bounds: list[Any]
    ascending: bool
    keyfunc: Unary | None

    def __call__(self, key: Any) -> int:
        place = bisect.bisect_left(self.bounds, self.keyfunc(key) if self.keyfunc else key)
        return place if self.ascending else len(self.bounds) - place


def _sample_keys(size: int, keyfunc: Unary | None, site: Site, flow: Flow) -> tuple[list[Any], int]:
    """Every `stride`th key, where `stride` doubles as needed to keep at most twice `size`."""
    keys: list[Any] = []
    stride, seen = 1, 0
    for chunk in flow.columns(site):
        keys += chunk.keys[-seen % stride :: stride]
        seen += len(chunk)
        while len(keys) > 2 * size:
            keys, stride = keys[::2], 2 * stride
    return [keyfunc(key) for key in keys] if keyfunc else keys, stride
