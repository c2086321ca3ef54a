"""One typical call of each DStream operation. Only the getter `context` is left out."""

from collections.abc import Callable
from operator import add, sub
from typing import Any, NamedTuple

from benchmarks.jobs.protocol import BATCH_SECONDS, WORKERS
from benchmarks.jobs.scripts import running_sum
from benchmarks.workloads.operations.data import fresh_path, pull
from benchmarks.workloads.operations.rdd_operations import (
    add_index,
    add_to_mean,
    increment,
    increment_all,
    memory_and_disk,
    merge_means,
)

WINDOW = 2 * BATCH_SECONDS, BATCH_SECONDS


class StreamOperation(NamedTuple):
    """`build` takes streams named as the RDDs of `Data`, and returns the stream to read.

    An output operation returns None instead, and may `note` what the engines must agree on.
    """

    build: Callable[[Any], Any]
    # Untimed full batches that first fill its window or its state.
    history: int = 0
    needs_checkpoint: bool = False


def read_twice(streams: Any, keep: Callable[[Any], Any]) -> Any:
    stream = streams.numbers.map(increment)
    keep(stream)
    note = streams.note
    stream.foreachRDD(lambda rdd: note(pull(rdd)))
    return stream


def foreach_rdd(streams: Any) -> None:
    note = streams.note
    streams.numbers.foreachRDD(lambda rdd: note(pull(rdd)))


def save_as_text_files(streams: Any) -> None:
    streams.lines.saveAsTextFiles(str(fresh_path()))


def slice_latest(streams: Any) -> None:
    stream, note = streams.numbers, streams.note
    stream.foreachRDD(lambda time, _: note([pull(rdd) for rdd in stream.slice(time, time)]))


def with_inverse(build: Callable[[Any], Any]) -> StreamOperation:
    return StreamOperation(build, history=2, needs_checkpoint=True)


_STATELESS: dict[str, Callable[[Any], Any]] = {
    "cache": lambda s: read_twice(s, lambda stream: stream.cache()),
    "cogroup": lambda s: s.pairs.cogroup(s.table),
    "combineByKey": lambda s: s.pairs.combineByKey(lambda n: (n, 1), add_to_mean, merge_means),
    "count": lambda s: s.numbers.count(),
    "countByValue": lambda s: s.pairs.map(lambda pair: pair[0]).countByValue(),
    "filter": lambda s: s.numbers.filter(lambda n: n % 2 == 0),
    "flatMap": lambda s: s.lines.flatMap(lambda line: line.split(" ")),
    "flatMapValues": lambda s: s.pairs.flatMapValues(lambda n: (n, -n)),
    "foreachRDD": foreach_rdd,
    "fullOuterJoin": lambda s: s.pairs.fullOuterJoin(s.table),
    "glom": lambda s: s.numbers.glom(),
    "groupByKey": lambda s: s.pairs.groupByKey().mapValues(sum),
    "join": lambda s: s.pairs.join(s.table),
    "leftOuterJoin": lambda s: s.pairs.leftOuterJoin(s.table),
    "map": lambda s: s.numbers.map(increment),
    "mapPartitions": lambda s: s.numbers.mapPartitions(increment_all),
    "mapPartitionsWithIndex": lambda s: s.numbers.mapPartitionsWithIndex(add_index),
    "mapValues": lambda s: s.pairs.mapValues(increment),
    "partitionBy": lambda s: s.pairs.partitionBy(WORKERS),
    "persist": lambda s: read_twice(s, lambda stream: stream.persist(memory_and_disk())),
    "pprint": lambda s: s.numbers.pprint(),
    "reduce": lambda s: s.numbers.reduce(add),
    "reduceByKey": lambda s: s.pairs.reduceByKey(add),
    "repartition": lambda s: s.numbers.repartition(2 * WORKERS),
    "rightOuterJoin": lambda s: s.pairs.rightOuterJoin(s.table),
    "saveAsTextFiles": save_as_text_files,
    "slice": slice_latest,
    "transform": lambda s: s.numbers.transform(lambda rdd: rdd.map(increment)),
    "transformWith": lambda s: s.numbers.transformWith(lambda a, b: a.union(b), s.others),
    "union": lambda s: s.numbers.union(s.others),
}

STREAM_OPERATIONS: dict[str, StreamOperation] = {
    **{name: StreamOperation(build) for name, build in _STATELESS.items()},
    "checkpoint": StreamOperation(
        lambda s: s.numbers.map(increment).checkpoint(BATCH_SECONDS), needs_checkpoint=True
    ),
    "countByValueAndWindow": with_inverse(
        lambda s: s.pairs.map(lambda pair: pair[0]).countByValueAndWindow(*WINDOW)
    ),
    "countByWindow": with_inverse(lambda s: s.numbers.countByWindow(*WINDOW)),
    "groupByKeyAndWindow": StreamOperation(
        lambda s: s.pairs.groupByKeyAndWindow(*WINDOW).mapValues(sum), history=1
    ),
    "reduceByKeyAndWindow": StreamOperation(
        lambda s: s.pairs.reduceByKeyAndWindow(add, None, *WINDOW), history=1
    ),
    "reduceByKeyAndWindow(inverse)": with_inverse(
        lambda s: s.pairs.reduceByKeyAndWindow(add, sub, *WINDOW)
    ),
    "reduceByWindow": with_inverse(lambda s: s.numbers.reduceByWindow(add, sub, *WINDOW)),
    "updateStateByKey": StreamOperation(
        lambda s: s.pairs.updateStateByKey(running_sum), history=1, needs_checkpoint=True
    ),
    "window": StreamOperation(lambda s: s.numbers.window(*WINDOW), history=1),
}
