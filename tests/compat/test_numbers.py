"""Statistics, samples, trees and estimates."""

import math
import pickle
import statistics
from dataclasses import dataclass
from operator import add

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dstreams import StatCounter


@given(st.lists(st.integers(-(10**6), 10**6) | st.floats(-1e6, 1e6), min_size=2), st.integers(0, 9))
def test_merged_counters_agree_with_the_standard_library(values, cut):
    counter = StatCounter(values[:cut]).mergeStats(StatCounter(values[cut:-1]))
    if cut < len(values):
        counter.merge(values[-1])
    assert (counter.count(), counter.min(), counter.max()) == (
        len(values),
        min(values),
        max(values),
    )
    assert counter.mean() == pytest.approx(statistics.fmean(values), abs=1e-6)
    assert counter.stdev() == pytest.approx(statistics.pstdev(values), abs=1e-6)
    assert counter.sampleStdev() == pytest.approx(statistics.stdev(values), abs=1e-6)


def test_spread_survives_a_huge_mean(sc):
    numbers = sc.range(10_000, numSlices=3).map(lambda n: 1e12 + n % 2)
    assert numbers.variance() == pytest.approx(0.25)


def test_statistics_of_nothing(inline):
    stats = inline.emptyRDD().stats()
    assert (stats.count(), stats.mean()) == (0, 0)
    assert math.isnan(stats.stdev())


def test_a_counter_merges_with_itself_and_copies():
    counter = StatCounter([1, 3])
    copy = counter.copy()
    assert counter.mergeStats(counter).asDict(sample=True)["variance"] == 1
    assert (counter.count(), copy.count(), copy.asDict()["variance"]) == (4, 2, 2)


def test_arrays_are_summarised_by_element(inline):
    numpy = pytest.importorskip("numpy")
    stats = inline.parallelize([numpy.array([1, 8]), numpy.array([3, 2])], 2).stats()
    assert [list(x) for x in (stats.mean(), stats.max(), stats.stdev())] == [[2, 5], [3, 8], [1, 3]]


def test_histogram(sc):
    values = sc.parallelize([10, 11, None, 15, math.nan, 20, 20], 3)
    assert values.histogram(2) == ([10, 15, 20], [2, 3])
    assert values.histogram([11, 12, 15]) == ([11, 12, 15], [1, 1])
    assert sc.parallelize("abmz").histogram(("a", "k", "z")) == (("a", "k", "z"), [2, 2])


@pytest.mark.parametrize(
    ("values", "buckets", "message"),
    [
        ([1, math.inf], 2, "Infinite"),
        (["a", "b"], 2, "Only numbers"),
        ([None], 2, "no values"),
        ([1], [0, math.nan], "each above the last"),
        ([1], 1.5, "number of buckets"),
    ],
)
def test_histogram_refuses(inline, values, buckets, message):
    with pytest.raises((ValueError, TypeError), match=message):
        inline.parallelize(values).histogram(buckets)


def test_take_sample(sc):
    numbers = sc.range(1000, numSlices=4)
    sample = numbers.takeSample(False, 200, seed=1)
    assert sample == numbers.takeSample(False, 200, seed=1) != sorted(sample)
    assert len(set(sample)) == 200
    assert {n // 250 for n in sample} == {0, 1, 2, 3}
    assert sc.parallelize("a").takeSample(True, 3) == ["a"] * 3
    assert sc.emptyRDD().takeSample(True, 3) == []


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_trees_merge_in_order(inline, depth):
    digits = inline.range(30, numSlices=41).map(str)
    assert digits.treeReduce(add, depth) == "".join(map(str, range(30)))
    assert digits.treeAggregate([], lambda held, d: [*held, d], add, depth) == digits.collect()
    assert inline.emptyRDD().treeAggregate(7, add, add, depth) == 7


def test_timed_estimates_are_exact(inline):
    numbers = inline.range(5)
    total = pickle.loads(pickle.dumps(numbers.sumApprox(0)))
    assert (total, total.low, total.high, total.confidence) == (10, 10, 10, 1)
    assert (numbers.countApprox(0), numbers.meanApprox(0)) == (5, 2)


@dataclass(frozen=True)
class Tag:
    number: int


@pytest.mark.parametrize("kind", [int, str, Tag, range, lambda n: (n % 100, n // 100)])
def test_distinct_estimates_are_within_three_deviations(sc, kind):
    records = sc.range(120_000, numSlices=3).map(lambda n: kind(n % 50_000))
    assert records.countApproxDistinct(0.02) == pytest.approx(50_000, rel=0.06)


def test_few_distinct_records_are_counted_exactly(sc):
    assert sc.parallelize([1, 1.0, None, "a", None, "a"], 3).countApproxDistinct() == 3
    with pytest.raises(ValueError, match="relativeSD"):
        sc.range(1).countApproxDistinct(0)
