"""What a fault costs, counted in tasks."""

import os
import random
from collections import Counter
from operator import add

import pytest
from support.faults import ballast, die, wait_until
from support.workers import kill_workers, workers

from dstreams import SparkConf, SparkContext
from dstreams.errors import DamagedDataError, JobError

DAMAGES = ["delete", "flip_a_byte", "truncate"]


def each_once(name, count):
    return Counter(f"{name}{index}" for index in range(count))


def heavy(rdd, name):
    """Pairs that keep their keys, and whose values name the partition that made them."""
    return rdd.mapPartitionsWithIndex(lambda i, rows: ((k, ballast(f"{name}{i}")) for k, _ in rows))


def numbered(sc, count, partitions):
    return sc.range(count, numSlices=partitions).map(lambda n: (n, None))


def one_worker(scratch):
    """A context whose tasks run in a known order."""
    return SparkContext("local[1]", conf=SparkConf().set("spark.local.dir", scratch.root))


def scrambled(records):
    records = list(records)
    random.SystemRandom().shuffle(records)
    return records


def test_a_killed_worker_costs_one_task(sc, tally):
    def work(n):
        if n == 25:
            tally.die_once()
        return n

    mapped = tally.tasks(sc.range(40, numSlices=4), "map").map(work)
    assert mapped.collect() == list(range(40))
    assert tally.take() == each_once("map", 4) + Counter(["map2", "died"])


def test_a_worker_killed_after_a_shuffle_costs_no_map_task(sc, tally):
    def work(pair):
        if pair[0] == 4:
            tally.die_once()
        return pair[0]

    shuffled = heavy(tally.tasks(numbered(sc, 12, 4), "map"), "out").partitionBy(3)
    assert sorted(tally.tasks(shuffled, "reduce").map(work).collect()) == list(range(12))
    assert tally.take() == (
        each_once("map", 4) + each_once("reduce", 3) + Counter(["reduce1", "died"])
    )


def test_idle_workers_are_replaced_and_lose_no_cache(sc, tally):
    cached = heavy(tally.tasks(numbered(sc, 4, 4), "map"), "block").cache()
    records = cached.collect()
    tally.take()
    kill_workers()
    assert cached.map(lambda record: record).collect() == records
    assert tally.take() == {}
    assert len(workers()) == 2


@pytest.mark.parametrize("stage", ["source", "between", "last"])
def test_ids_repartitioned_twice_come_out_once_after_a_kill(sc, tally, stage):
    def dying_in(name):
        def work(index, ids):
            for position, id in enumerate(scrambled(ids)):
                if name == stage and index == 1 and position == 700:
                    tally.die_once()
                yield id

        return work

    ids = sc.range(10_000, numSlices=4).mapPartitionsWithIndex(dying_in("source"))
    ids = ids.repartition(5).mapPartitionsWithIndex(dying_in("between"))
    ids = ids.repartition(3).mapPartitionsWithIndex(dying_in("last"))
    assert sorted(ids.collect()) == list(range(10_000))
    assert tally.take() == {"died": 1}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_lost_cached_partition_costs_one_task(sc, tally, scratch, damage):
    cached = heavy(tally.tasks(numbered(sc, 8, 4), "map"), "block").cache()
    assert cached.count() == 8
    tally.take()
    getattr(scratch, damage)("block2")
    for _ in range(2):
        assert cached.keys().collect() == list(range(8))
    assert tally.take() == {"map2": 1}


def test_one_task_can_lose_many_cached_partitions(sc, tally, scratch):
    cached = heavy(tally.tasks(numbered(sc, 8, 8), "map"), "block").cache()
    assert cached.count() == 8
    tally.take()
    for index in range(8):
        scratch.delete(f"block{index}")
    assert cached.coalesce(1).keys().collect() == list(range(8))
    assert set(tally.take()) == set(each_once("map", 8))


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_lost_map_output_costs_only_its_own_task(sc, tally, scratch, damage):
    shuffled = heavy(tally.tasks(numbered(sc, 12, 4), "map"), "out").partitionBy(3)
    assert shuffled.count() == 12
    tally.take()
    getattr(scratch, damage)("out1")
    assert sorted(shuffled.keys().collect()) == list(range(12))
    assert tally.take() == {"map1": 1}


@pytest.mark.parametrize("damage", DAMAGES)
def test_every_map_output_can_be_lost_at_once(sc, tally, scratch, damage):
    shuffled = heavy(tally.tasks(numbered(sc, 8, 8), "map"), "out").partitionBy(1)
    assert shuffled.count() == 8
    tally.take()
    for index in range(8):
        getattr(scratch, damage)(f"out{index}")
    assert shuffled.keys().collect() == list(range(8))
    assert tally.take() == each_once("map", 8)


def test_recovery_goes_up_only_as_far_as_data_is_lost(sc, tally, scratch):
    first = heavy(tally.tasks(numbered(sc, 12, 4), "top"), "first").partitionBy(3)
    second = heavy(tally.tasks(first, "middle"), "second").partitionBy(2)
    assert second.count() == 12
    tally.take()

    scratch.delete("second1")
    assert sorted(second.keys().collect()) == list(range(12))
    assert tally.take() == {"middle1": 1}

    scratch.delete("first3")
    assert sorted(second.keys().collect()) == list(range(12))
    assert tally.take() == {}

    scratch.delete("second1")
    assert sorted(second.keys().collect()) == list(range(12))
    counts = tally.take()
    assert {task: n for task, n in counts.items() if task.startswith("top")} == {"top3": 1}
    assert counts >= each_once("middle", 3)


def test_a_lost_side_of_a_join_leaves_the_other_alone(sc, tally, scratch):
    left = heavy(tally.tasks(numbered(sc, 6, 3), "left"), "left")
    right = heavy(tally.tasks(numbered(sc, 6, 3), "right"), "right")
    joined = left.join(right, 2)
    assert joined.count() == 6
    tally.take()
    scratch.delete("right0")
    assert sorted(joined.keys().collect()) == list(range(6))
    assert tally.take() == {"right0": 1}


def test_a_replayed_map_output_reruns_consumers_that_had_finished(scratch, tally):
    with one_worker(scratch) as sc:

        def consume(index, pairs):
            if index == 2 and tally.is_first("loss"):
                scratch.delete("out1")
            ids = [id for id, _ in pairs]
            tally.add(f"reduce{index}")
            return ids

        source = tally.tasks(numbered(sc, 60, 2), "map").mapPartitions(scrambled)
        ids = heavy(source, "out").repartition(3).mapPartitionsWithIndex(consume).collect()
    assert sorted(ids) == list(range(60))
    assert tally.take() == {"map0": 1, "map1": 2, "reduce0": 2, "reduce1": 2, "reduce2": 1}


def test_a_cache_is_not_patched_from_a_replay_that_routes_differently(sc, scratch):
    source = heavy(numbered(sc, 60, 2).mapPartitions(scrambled), "out")
    cached = heavy(source.repartition(3), "block").cache()
    assert cached.count() == 60
    scratch.delete("out1")
    scratch.delete("block2")
    assert sorted(cached.keys().collect()) == list(range(60))


def test_two_branches_of_a_job_see_the_same_replay(scratch, tally):
    with one_worker(scratch) as sc:

        def lose_input(pairs):
            if tally.is_first("loss"):
                scratch.delete("out0")
            return pairs

        drawn = sc.range(4, numSlices=2).map(lambda n: (n, (os.urandom(8), ballast(f"out{n}"))))
        draws = drawn.partitionBy(2).mapValues(lambda value: value[0])
        through_a_shuffle = draws.partitionBy(3).partitionBy(2)
        joined = draws.mapPartitions(lose_input, True).join(through_a_shuffle).collect()
    assert len(joined) == 4
    assert [left for _, (left, _) in joined] == [right for _, (_, right) in joined]


@pytest.mark.parametrize("method", ["checkpoint", "localCheckpoint"])
def test_nothing_above_a_checkpoint_is_rerun(sc, tally, scratch, tmp_path, method):
    sc.setCheckpointDir(str(tmp_path))
    stored = heavy(tally.tasks(numbered(sc, 12, 4), "above").partitionBy(3), "stored")
    getattr(stored, method)()
    below = heavy(tally.tasks(stored, "below"), "out").partitionBy(2)
    assert below.count() == 12
    assert tally.take() == each_once("above", 4) + each_once("below", 3)
    kill_workers()
    scratch.delete("out1")
    assert sorted(below.keys().collect()) == list(range(12))
    assert tally.take() == {"below1": 1}


def test_a_damaged_checkpoint_is_an_error(sc, scratch):
    stored = heavy(numbered(sc, 4, 2), "stored")
    stored.localCheckpoint()
    assert stored.count() == 4
    scratch.flip_a_byte("stored1")
    with pytest.raises(DamagedDataError, match="missing or damaged"):
        stored.count()
    assert sc.range(5).sum() == 10


@pytest.mark.parametrize(
    ("end", "cause"), [(die, "signal Killed"), (lambda: os._exit(7), "exit status 7")]
)
def test_a_task_that_keeps_killing_workers_fails_its_job_only(sc, tally, end, cause):
    def work(n):
        if n == 3:
            tally.add("attempt")
            end()

    with pytest.raises(JobError, match=rf"Partition 1 of .*test_recovery.py.*4 times.*{cause}"):
        sc.range(4, numSlices=2).foreach(work)
    assert tally.take() == {"attempt": 4}
    assert sc.range(100).map(lambda n: (n % 2, n)).reduceByKey(add).count() == 2


def test_input_that_keeps_disappearing_is_an_error(sc, scratch):
    def lose_input(pairs):
        scratch.delete("out0")
        return pairs

    with pytest.raises(JobError, match=r"keeps disappearing.*spark\.local\.dir"):
        heavy(numbered(sc, 1, 1), "out").partitionBy(1).mapPartitions(lose_input).count()


def test_a_function_that_raises_is_not_run_again(sc, tally):
    with pytest.raises(ZeroDivisionError):
        tally.tasks(sc.parallelize([0], 1), "map").map(lambda n: 1 / n).collect()
    assert tally.take() == {"map0": 1}


def test_an_accumulator_counts_once_after_a_kill(sc, tally):
    seen = sc.accumulator(0)

    def work(n):
        seen.add(1)
        if n == 75:
            tally.die_once()

    sc.range(100, numSlices=2).foreach(work)
    assert (seen.value, tally.take()) == (100, {"died": 1})


def test_an_accumulator_counts_once_after_a_replay(sc, scratch):
    seen = sc.accumulator(0)
    shuffled = heavy(numbered(sc, 8, 4).map(lambda p: seen.add(1) or p), "out").partitionBy(2)
    assert shuffled.count() == 8
    scratch.delete("out2")
    assert shuffled.count() == 8
    assert seen.value == 8


def test_a_replay_uses_the_function_as_it_was_first_sent(sc, scratch):
    offset = [0]
    shuffled = heavy(sc.range(4, numSlices=2).map(lambda n: (n + offset[0], 0)), "out")
    shuffled = shuffled.partitionBy(1)
    assert shuffled.count() == 4
    offset[0] = 100
    scratch.delete("out1")
    assert shuffled.keys().collect() == [0, 1, 2, 3]


def test_a_killed_task_leaves_no_files(sc, tally, scratch):
    def work(n):
        if n == 150:
            assert scratch.files()
            tally.die_once()
        return n, ballast("out")

    assert sc.range(200, numSlices=1).map(work).partitionBy(2).count() == 200
    assert tally.take() == {"died": 1}
    assert wait_until(lambda: not scratch.files())
