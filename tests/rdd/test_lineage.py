"""Deep lineage, and which steps shuffle."""

from operator import add

import pytest


def shuffles(rdd):
    return rdd.toDebugString().decode().count("+-")


@pytest.mark.parametrize(
    ("depth", "step"),
    [
        pytest.param(10_000, lambda rdd: rdd.mapValues(lambda n: n + 1), id="map"),
        pytest.param(
            2000, lambda rdd: rdd.mapPartitions(lambda ps: ((k, n + 1) for k, n in ps)), id="parts"
        ),
        pytest.param(2000, lambda rdd: rdd.mapValues(lambda n: n + 1).cache(), id="cache"),
        pytest.param(
            2000, lambda rdd: rdd.mapValues(lambda n: n + 1).reduceByKey(add), id="narrow reduce"
        ),
        pytest.param(
            1500, lambda rdd: rdd.map(lambda p: (p[0], p[1] + 1)).partitionBy(1), id="shuffle"
        ),
    ],
)
def test_lineage_thousands_of_steps_deep(sc, depth, step):
    rdd = sc.parallelize([("k", 0)], 1)
    for _ in range(depth):
        rdd = step(rdd)
    assert rdd.collect() == [("k", depth)]
    assert len(rdd.toDebugString().splitlines()) > depth


def test_thousands_of_unions(sc):
    rdd = sc.emptyRDD()
    for n in range(1100):
        rdd = rdd.union(sc.parallelize([n], 1))
    assert rdd.coalesce(2).collect() == list(range(1100))


def test_thousands_of_joins_without_a_shuffle(sc):
    ranks = ones = sc.parallelize([("k", 1)]).partitionBy(1).cache()
    for _ in range(1000):
        ranks = ranks.join(ones).mapValues(sum)
    assert ranks.collect() == [("k", 1001)]


def test_a_cache_that_each_step_reads_twice_is_computed_once(sc, tally):
    rdd = tally.tasks(sc.parallelize([("k", 1)]).partitionBy(1), "source").cache()
    for _ in range(10):
        rdd = rdd.join(rdd).mapValues(sum).cache()
    assert rdd.collect() == [("k", 2**10)]
    assert tally.take() == {"source0": 1}


def test_a_join_of_co_partitioned_rdds_adds_no_shuffle(inline):
    pairs = inline.parallelize([(n % 5, n) for n in range(20)], 2)
    left, right = pairs.reduceByKey(add, 3), pairs.partitionBy(3).mapValues(str).filter(bool)
    for join in (left.join, left.fullOuterJoin, left.cogroup, left.subtractByKey):
        assert shuffles(join(right)) == shuffles(join(right, 3)) == 2
    assert shuffles(left.union(right).groupByKey(3)) == 2
    assert shuffles(left.join(right.map(tuple), 3)) == 3
    assert shuffles(left.join(right, 4)) == 4


def test_coalesce_is_narrow_and_repartition_is_wide(inline):
    rdd = inline.range(10, numSlices=4)
    assert (shuffles(rdd.coalesce(2)), shuffles(rdd.repartition(2))) == (0, 1)


def test_a_checkpoint_cuts_the_lineage(inline, tmp_path):
    inline.setCheckpointDir(str(tmp_path))
    rdd = inline.range(10).keyBy(str).values()
    rdd.checkpoint()
    assert b"keyBy at test_lineage.py" in rdd.toDebugString()
    assert not rdd.isCheckpointed()
    assert rdd.map(str).count() == 10
    assert rdd.isCheckpointed()
    assert b"keyBy" not in rdd.toDebugString()


def test_a_second_action_reuses_the_shuffle(sc, tally):
    totals = tally.tasks(sc.range(10, numSlices=2), "map").keyBy(bool).reduceByKey(add)
    assert (totals.count(), totals.lookup(True)) == (2, [45])
    assert tally.take() == {"map0": 1, "map1": 1}
