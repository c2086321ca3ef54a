"""Cached partitions large enough for a worker to keep them unpickled."""

from collections import namedtuple
from operator import add

import pytest

Pair = namedtuple("Pair", "key value")
COUNT = 60_000


@pytest.mark.parametrize(
    "make",
    [lambda n: n, lambda n: (str(n % 7), n), lambda n: Pair(n, n), lambda n: (n, n)[: n % 3]],
    ids=["scalars", "pairs", "named pairs", "ragged"],
)
def test_every_read_gives_the_same_records(sc, make):
    cached = sc.range(COUNT).map(make).cache()
    expected = [repr(make(n)) for n in range(COUNT)]
    for _ in range(3):
        assert cached.map(repr).collect() == expected
    assert list(map(repr, cached.collect())) == expected


def test_a_task_cannot_change_what_the_next_one_reads(sc):
    cached = sc.range(COUNT).map(lambda n: (n % 2, [n])).cache()
    for _ in range(3):
        assert cached.mapValues(lambda values: values.append(0) or len(values)).reduceByKey(
            add
        ).collectAsMap() == {0: COUNT, 1: COUNT}
