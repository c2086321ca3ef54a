"""Joins, sorts and groupings against plain Python."""

from collections import Counter
from itertools import chain
from operator import add, itemgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.streams import grouped

keys = st.sampled_from([None, 0, 0.0, 1, True, 2, -1, "", "a", b"a", (), (1, "a"), (1.0, "a")])
pairs = st.lists(st.tuples(keys, st.integers(0, 9)), max_size=25)
sortable = st.lists(st.tuples(st.integers(-6, 6), st.integers()), max_size=200)
counts = st.integers(1, 5)

JOINS = {
    "join": ([], []),
    "leftOuterJoin": ([], [None]),
    "rightOuterJoin": ([None], []),
    "fullOuterJoin": ([None], [None]),
}


def joined(left, right, no_left, no_right):
    lefts, rights = grouped(left), grouped(right)
    return Counter(
        (key, (a, b))
        for key in lefts | rights
        for a in lefts.get(key, no_left)
        for b in rights.get(key, no_right)
    )


@given(pairs, pairs, counts, counts, st.none() | counts, st.booleans())
def test_joins(inline, left, right, slices, placed, partitions, both_placed):
    a, b = inline.parallelize(left, slices), inline.parallelize(right).partitionBy(placed)
    a = a.partitionBy(placed) if both_placed else a
    for name, padding in JOINS.items():
        assert Counter(getattr(a, name)(b, partitions).collect()) == joined(left, right, *padding)


def test_joins_on_processes(sc):
    left = [(f"key{n % 3000}", n) for n in range(9000)]
    right = [(f"key{n}", -n) for n in range(2000, 5000)] * 2
    for name, padding in JOINS.items():
        result = getattr(sc.parallelize(left, 3), name)(sc.parallelize(right, 2))
        assert Counter(result.collect()) == joined(left, right, *padding)


@given(pairs, counts, counts)
def test_groupings_keep_the_order_of_values(inline, records, slices, partitions):
    rdd = inline.parallelize(records, slices)
    lists = rdd.mapValues(lambda value: [value])
    for result in (
        rdd.groupByKey(partitions).mapValues(list),
        lists.reduceByKey(list.__iadd__, partitions),
        lists.foldByKey([], list.__iadd__, partitions),
        lists.partitionBy(partitions).reduceByKey(add, partitions),
        rdd.aggregateByKey([], lambda held, v: held.append(v) or held, add, partitions),
        rdd.partitionBy(partitions).combineByKey(lambda v: [v], lambda a, v: [*a, v], add),
    ):
        assert Counter((k, *v) for k, v in result.collect()) == Counter(
            (k, *v) for k, v in grouped(records).items()
        )


@given(pairs, pairs, counts)
def test_cogroup_and_set_operations(inline, left, right, slices):
    a, b = inline.parallelize(left, slices), inline.parallelize(right, 2)
    lefts, rights = grouped(left), grouped(right)
    sides = a.cogroup(b).mapValues(lambda both: [*map(list, both)]).collectAsMap()
    assert sides == {key: [lefts.get(key, []), rights.get(key, [])] for key in lefts | rights}
    assert Counter(a.subtractByKey(b).collect()) == Counter(p for p in left if p[0] not in rights)
    assert Counter(a.subtract(b).collect()) == Counter(p for p in left if p not in right)
    assert Counter(a.intersection(b).collect()) == Counter(set(left) & set(right))
    assert Counter(a.distinct().collect()) == Counter(set(left))


@given(sortable, counts, counts, st.booleans(), st.sampled_from([None, abs]))
def test_sorts_are_stable(inline, records, slices, partitions, ascending, keyfunc):
    rdd = inline.parallelize(records, slices)
    expected = sorted(records, key=lambda p: (keyfunc or int)(p[0]), reverse=not ascending)
    assert rdd.sortByKey(ascending, partitions, keyfunc).collect() == expected
    by_value = sorted(records, key=itemgetter(1), reverse=not ascending)
    assert rdd.sortBy(itemgetter(1), ascending, partitions).collect() == by_value


def test_a_sort_balances_input_of_uneven_partitions(sc):
    rdd = sc.range(20_000, numSlices=1).union(sc.range(20_000, 20_100, numSlices=5))
    parts = rdd.sortBy(lambda n: -n, numPartitions=4).glom().collect()
    assert list(chain(*parts)) == list(reversed(range(20_100)))
    assert max(map(len, parts)) < 6000


@given(sortable, sortable, counts)
def test_sorted_rdds_join_and_look_up(inline, left, right, partitions):
    left, right = left[:20], right[:20]
    a = inline.parallelize(left).sortByKey(False, partitions)
    b = inline.parallelize(right).sortByKey(True, partitions)
    assert Counter(a.join(b).collect()) == joined(left, right, [], [])
    assert Counter(a.join(a).collect()) == joined(left, left, [], [])
    assert a.lookup(0) == grouped(left).get(0, [])


def test_a_sorted_rdd_joins_with_keys_of_another_type(inline):
    words = inline.parallelize([("a", 1), ("b", 2), ("c", 3)]).sortByKey(numPartitions=2)
    assert words.join(inline.parallelize([(None, 0), ("b", 5)])).collect() == [("b", (2, 5))]


@given(st.lists(st.integers(), max_size=40), counts, counts, st.integers(0, 45))
def test_partitions_and_positions(inline, records, slices, partitions, number):
    rdd = inline.parallelize(records, slices)
    assert rdd.coalesce(partitions).collect() == records
    assert sorted(rdd.repartition(partitions).collect()) == sorted(records)
    assert rdd.zipWithIndex().collect() == [(r, i) for i, r in enumerate(records)]
    assert rdd.take(number) == records[:number]
    assert rdd.top(number) == sorted(records, reverse=True)[:number]
    assert (rdd.count(), rdd.sum()) == (len(records), sum(records))


STEPS = [
    ("map", lambda n: n + 1, lambda f, rows: map(f, rows)),
    ("filter", lambda n: n % 5, lambda f, rows: filter(f, rows)),
    ("flatMap", lambda n: [n] * (n % 3), lambda f, rows: chain.from_iterable(map(f, rows))),
    ("mapPartitions", lambda rows: (-n for n in rows), lambda f, rows: f(rows)),
]


@given(st.lists(st.sampled_from(STEPS), max_size=40), counts)
def test_fused_steps(inline, steps, slices):
    rdd, expected = inline.range(30, numSlices=slices), list(range(30))
    for method, function, model in steps:
        if len(expected) < 1000:
            rdd, expected = getattr(rdd, method)(function), list(model(function, expected))
    assert rdd.collect() == expected
    assert rdd.map(lambda n: (n, 1)).reduceByKey(add).collectAsMap() == Counter(expected)


@pytest.mark.parametrize("keep", ["cache", "localCheckpoint"])
def test_tasks_cannot_change_stored_records(sc, keep):
    rdd = sc.parallelize([[1], [2]], 2).map(list)
    getattr(rdd, keep)()
    for _ in range(2):
        assert rdd.map(lambda row: row.append(0) or row).collect() == [[1, 0], [2, 0]]
    assert rdd.collect() == [[1], [2]]


def test_take_fills_a_cache_with_the_whole_partition(sc, tally):
    cached = tally.tasks(sc.range(10_000, numSlices=2), "map").cache()
    assert cached.take(1) == [0]
    assert tally.take() == {"map0": 1}
    assert cached.count() == 10_000
    assert tally.take() == {"map1": 1}
