"""Data several times the memory limit."""

import zlib
from operator import add

import pytest
from support.workers import needs_proc, peak_bytes, workers

from dstreams import SparkConf, SparkContext

pytestmark = needs_proc

LIMIT = 96 << 20
WIDTH = 1000
# Four times the limit.
COUNT = 400_000


@pytest.fixture
def numbers(scratch):
    conf = SparkConf().setAll(
        [("spark.python.worker.memory", f"{LIMIT}b"), ("spark.local.dir", scratch.root)]
    )
    with SparkContext("local[2]", conf=conf) as sc:
        yield sc.range(COUNT, numSlices=2)


def peak():
    return max(map(peak_bytes, workers()))


def padded(n):
    return f"{n:<{WIDTH}}"


def summary(texts):
    """Changes if a value is missing or out of order."""
    checksum = 0
    for text in texts:
        checksum = zlib.crc32(b"%d," % int(text[:12]), checksum)
    return len(texts), checksum


def expected_summary(numbers):
    return summary(list(map(str, numbers)))


def test_group_by_key(numbers):
    groups = numbers.map(lambda n: (n % 5000, padded(n))).groupByKey(1)
    expected = {key: expected_summary(range(key, COUNT, 5000)) for key in range(5000)}
    assert groups.mapValues(summary).collectAsMap() == expected
    assert peak() < LIMIT


def test_group_by_key_with_one_giant_key(numbers):
    groups = numbers.map(lambda n: (None if n % 100 else n, padded(n))).groupByKey(1)
    expected = {n: expected_summary([n]) for n in range(0, COUNT, 100)}
    expected[None] = expected_summary(n for n in range(COUNT) if n % 100)
    assert groups.mapValues(summary).collectAsMap() == expected
    assert peak() < LIMIT


def test_group_by_key_with_many_small_records(numbers):
    count = 3_000_000
    groups = numbers.context.range(count).map(lambda n: (n // 2, n)).groupByKey(1)
    is_right = groups.map(lambda group: list(group[1]) == [2 * group[0], 2 * group[0] + 1])
    assert is_right.countByValue() == {True: count // 2}
    assert peak() < LIMIT


def test_group_by_key_with_large_records(numbers):
    groups = numbers.context.range(1600).map(lambda n: (n % 400, padded(n) * 250)).groupByKey(1)
    expected = {key: expected_summary(range(key, 1600, 400)) for key in range(400)}
    assert groups.mapValues(summary).collectAsMap() == expected
    assert peak() < LIMIT


def test_reduce_by_key(numbers):
    half = COUNT // 2
    totals = numbers.map(lambda n: (n % half, padded(n))).reduceByKey(add, 1)
    is_right = totals.map(lambda pair: pair[1] == padded(pair[0]) + padded(pair[0] + half))
    assert is_right.countByValue() == {True: half}
    assert peak() < LIMIT


def test_reduce_by_key_whose_values_grow_as_they_come(numbers):
    """The records are made from a few, so the input's own chunks do not bound them."""
    few = numbers.context.range(40, numSlices=1)
    pairs = few.flatMap(lambda n: ((key, padded(n) * 50) for key in range(200)))
    lengths = pairs.mapValues(lambda text: [text]).reduceByKey(add, 1).mapValues(len)
    assert lengths.collectAsMap() == dict.fromkeys(range(200), 40)
    assert peak() < LIMIT


def test_join(numbers):
    left = numbers.map(lambda n: (n, padded(n)))
    right = numbers.filter(lambda n: n % 2).map(lambda n: (n + 2, n))

    def kind(pair):
        key, (text, number) = pair
        return text == padded(key), number == key - 2

    odd = COUNT // 2
    assert left.fullOuterJoin(right, 1).map(kind).countByValue() == {
        (True, True): odd - 1,
        (True, False): COUNT - odd + 1,
        (False, True): 1,
    }
    assert peak() < LIMIT


@pytest.mark.parametrize(("ascending", "partitions"), [(True, 2), (False, 1)])
def test_sort_by_key(numbers, ascending, partitions):
    pairs = numbers.map(lambda n: (n * 7919 % 1000, padded(n)))
    order = pairs.sortByKey(ascending, partitions).map(lambda pair: int(pair[1][:12])).collect()
    assert order == sorted(range(COUNT), key=lambda n: n * 7919 % 1000, reverse=not ascending)
    assert peak() < LIMIT
