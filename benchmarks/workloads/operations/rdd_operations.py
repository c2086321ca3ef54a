"""One typical call of each RDD operation.

Left out: getters and setters, `cleanShuffleDependencies`, and what needs Hadoop or a cluster.
"""

from collections.abc import Callable, Iterable, Iterator
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.jobs.protocol import WORKERS
from benchmarks.workloads.operations.data import (
    Data,
    checksum,
    checksum_of_saved_text,
    count_rows,
    fresh_path,
    pull,
)

NO_HURRY_MS = 600_000


class Action(NamedTuple):
    run: Callable[[Data], Any]
    # Untimed. Turns the result into what both engines must agree on.
    summarise: Callable[[Data, Any], Any] = lambda data, result: checksum(result)


def is_near(share: float, tolerance: float) -> Callable[[Data, float], bool]:
    """For random and approximate results, which agree only in being near the truth."""
    return lambda data, result: abs(result / data.size - share) <= tolerance


def add_to_mean(sum_and_count: tuple[int, int], value: int) -> tuple[int, int]:
    return sum_and_count[0] + value, sum_and_count[1] + 1


def merge_means(left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
    return left[0] + right[0], left[1] + right[1]


def increment(number: int) -> int:
    return number + 1


def increment_all(numbers: Iterable[int]) -> Iterator[int]:
    return (number + 1 for number in numbers)


def add_index(index: int, numbers: Iterable[int]) -> Iterator[int]:
    return (number + index for number in numbers)


def remainder_by(keys: int) -> Callable[[int], int]:
    return lambda number: number % keys


def memory_and_disk() -> Any:
    from pyspark import StorageLevel

    return StorageLevel.MEMORY_AND_DISK


def read_twice(data: Data, keep: Callable[[Any], Any]) -> tuple[int, int]:
    rdd = data.numbers.map(increment)
    keep(rdd)
    counts = pull(rdd), pull(rdd)
    rdd.unpersist()
    return counts


def saved(save: Callable[[str], None]) -> Path:
    folder = fresh_path()
    save(str(folder))
    return folder


def accumulated(data: Data, visit: Callable[[Any], None]) -> int:
    total = data.sc.accumulator(0)
    visit(total)
    return total.value


def foreach(data: Data) -> int:
    return accumulated(data, lambda total: data.numbers.foreach(lambda n: total.add(n)))


def foreach_partition(data: Data) -> int:
    return accumulated(
        data, lambda total: data.numbers.foreachPartition(lambda rows: total.add(sum(rows)))
    )


def sample_by_key(data: Data) -> int:
    return pull(data.numbers.keyBy(remainder_by(2)).sampleByKey(False, {0: 0.05, 1: 0.15}, 1))


def to_frame(data: Data) -> int:
    from pyspark.sql import SparkSession

    SparkSession.builder.getOrCreate()
    return data.pairs.toDF(["key", "value"]).count()


TRANSFORMATIONS: dict[str, Callable[[Data], Any]] = {
    "aggregateByKey": lambda d: d.pairs.aggregateByKey((0, 0), add_to_mean, merge_means),
    "barrier": lambda d: d.numbers.barrier().mapPartitions(increment_all),
    "cartesian": lambda d: d.table.cartesian(d.few),
    "coalesce": lambda d: d.numbers.coalesce(1),
    "cogroup": lambda d: d.pairs.cogroup(d.table, WORKERS),
    "combineByKey": lambda d: d.pairs.combineByKey(lambda n: (n, 1), add_to_mean, merge_means),
    "distinct": lambda d: d.numbers.map(remainder_by(d.keys)).distinct(),
    "filter": lambda d: d.numbers.filter(lambda n: n % 2 == 0),
    "flatMap": lambda d: d.lines.flatMap(lambda line: line.split(" ")),
    "flatMapValues": lambda d: d.pairs.flatMapValues(lambda n: (n, -n)),
    "foldByKey": lambda d: d.pairs.foldByKey(0, add),
    "fullOuterJoin": lambda d: d.pairs.fullOuterJoin(d.table, WORKERS),
    "glom": lambda d: d.numbers.glom(),
    "groupBy": lambda d: d.numbers.groupBy(remainder_by(d.keys)).mapValues(sum),
    "groupByKey": lambda d: d.pairs.groupByKey().mapValues(sum),
    "groupWith": lambda d: d.pairs.groupWith(d.table, d.table),
    "intersection": lambda d: d.numbers.intersection(d.others),
    "join": lambda d: d.pairs.join(d.table, WORKERS),
    "keyBy": lambda d: d.numbers.keyBy(remainder_by(d.keys)),
    "keys": lambda d: d.pairs.keys(),
    "leftOuterJoin": lambda d: d.pairs.leftOuterJoin(d.table, WORKERS),
    "map": lambda d: d.numbers.map(increment),
    "mapPartitions": lambda d: d.numbers.mapPartitions(increment_all),
    "mapPartitionsWithIndex": lambda d: d.numbers.mapPartitionsWithIndex(add_index),
    "mapPartitionsWithSplit": lambda d: d.numbers.mapPartitionsWithSplit(add_index),
    "mapValues": lambda d: d.pairs.mapValues(increment),
    "partitionBy": lambda d: d.pairs.partitionBy(WORKERS),
    "pipe": lambda d: d.lines.pipe("cat"),
    "reduceByKey": lambda d: d.pairs.reduceByKey(add),
    "repartition": lambda d: d.numbers.repartition(2 * WORKERS),
    "repartitionAndSortWithinPartitions": lambda d: d.pairs.repartitionAndSortWithinPartitions(),
    "rightOuterJoin": lambda d: d.pairs.rightOuterJoin(d.table, WORKERS),
    "sortBy": lambda d: d.numbers.sortBy(lambda n: -n),
    "sortByKey": lambda d: d.pairs.sortByKey(),
    "subtract": lambda d: d.numbers.subtract(d.others, WORKERS),
    "subtractByKey": lambda d: d.pairs.subtractByKey(d.table, WORKERS),
    "union": lambda d: d.numbers.union(d.others),
    "values": lambda d: d.pairs.values(),
    "zip": lambda d: d.numbers.zip(d.others),
    "zipWithIndex": lambda d: d.numbers.zipWithIndex(),
    "zipWithUniqueId": lambda d: d.numbers.zipWithUniqueId(),
}

ACTIONS: dict[str, Action] = {
    "aggregate": Action(lambda d: d.numbers.aggregate((0, 0), add_to_mean, merge_means)),
    "cache": Action(lambda d: read_twice(d, lambda rdd: rdd.cache())),
    "checkpoint": Action(lambda d: read_twice(d, lambda rdd: rdd.checkpoint())),
    "collect": Action(lambda d: d.numbers.collect()),
    "collectAsMap": Action(lambda d: d.pairs.collectAsMap()),
    "collectWithJobGroup": Action(lambda d: d.numbers.collectWithJobGroup("group", "timed")),
    "count": Action(lambda d: d.numbers.count()),
    "countApprox": Action(lambda d: d.numbers.countApprox(NO_HURRY_MS)),
    "countApproxDistinct": Action(lambda d: d.numbers.countApproxDistinct(), is_near(1, 0.15)),
    "countByKey": Action(lambda d: d.pairs.countByKey()),
    "countByValue": Action(lambda d: d.pairs.keys().countByValue()),
    "first": Action(lambda d: d.numbers.first()),
    "fold": Action(lambda d: d.numbers.fold(0, add)),
    "foreach": Action(foreach),
    "foreachPartition": Action(foreach_partition),
    "histogram": Action(
        lambda d: d.numbers.histogram(10), lambda d, result: checksum(list(result[1]))
    ),
    "isEmpty": Action(lambda d: d.numbers.isEmpty()),
    "localCheckpoint": Action(lambda d: read_twice(d, lambda rdd: rdd.localCheckpoint())),
    "lookup": Action(lambda d: d.pairs.lookup("k7")),
    "max": Action(lambda d: d.numbers.max()),
    "mean": Action(lambda d: d.numbers.mean()),
    "meanApprox": Action(lambda d: float(d.numbers.meanApprox(NO_HURRY_MS))),
    "min": Action(lambda d: d.numbers.min()),
    "persist": Action(lambda d: read_twice(d, lambda rdd: rdd.persist(memory_and_disk()))),
    "randomSplit": Action(lambda d: sum(map(pull, d.numbers.randomSplit([0.8, 0.2], 1)))),
    "reduce": Action(lambda d: d.numbers.reduce(add)),
    "reduceByKeyLocally": Action(lambda d: d.pairs.reduceByKeyLocally(add)),
    "sample": Action(lambda d: pull(d.numbers.sample(False, 0.1, 1)), is_near(0.1, 0.04)),
    "sampleByKey": Action(sample_by_key, is_near(0.1, 0.04)),
    "sampleStdev": Action(lambda d: d.numbers.sampleStdev()),
    "sampleVariance": Action(lambda d: d.numbers.sampleVariance()),
    "saveAsPickleFile": Action(
        lambda d: saved(d.pairs.saveAsPickleFile),
        # The formats differ, and each engine would need its own reader.
        lambda d, folder: len(list(folder.glob("part-*"))),
    ),
    "saveAsTextFile": Action(
        lambda d: saved(d.lines.saveAsTextFile), lambda d, folder: checksum_of_saved_text(folder)
    ),
    "stats": Action(
        lambda d: d.numbers.stats(), lambda d, s: checksum((s.count(), s.mean(), s.stdev()))
    ),
    "stdev": Action(lambda d: d.numbers.stdev()),
    "sum": Action(lambda d: d.numbers.sum()),
    "sumApprox": Action(lambda d: float(d.numbers.sumApprox(NO_HURRY_MS))),
    "take": Action(lambda d: d.numbers.take(10)),
    "takeOrdered": Action(lambda d: d.numbers.takeOrdered(10)),
    "takeSample": Action(
        lambda d: d.numbers.takeSample(False, 100, 1), lambda d, sample: len(set(sample))
    ),
    "toDF": Action(to_frame),
    "toLocalIterator": Action(lambda d: count_rows(d.numbers.toLocalIterator())),
    "top": Action(lambda d: d.numbers.top(10)),
    "treeAggregate": Action(lambda d: d.numbers.treeAggregate((0, 0), add_to_mean, merge_means)),
    "treeReduce": Action(lambda d: d.numbers.treeReduce(add)),
    "variance": Action(lambda d: d.numbers.variance()),
}
