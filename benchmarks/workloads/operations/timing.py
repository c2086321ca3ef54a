"""Time one operation: a warm-up on few records, and then runs until the allowance is spent."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pyspark.streaming import StreamingContext

from benchmarks.jobs.protocol import BATCH_SECONDS
from benchmarks.jobs.scripts import request_batch
from benchmarks.workloads.operations.data import (
    Data,
    checksum_of_records,
    checksum_of_saved_text,
    fresh_path,
    pull,
)
from benchmarks.workloads.operations.rdd_operations import Action
from benchmarks.workloads.operations.stream_operations import StreamOperation


@dataclass
class Runs:
    most: int
    allowance: float
    seconds: list[float] = field(default_factory=list)
    # What the engines must agree on. Nothing in it depends on the number of runs.
    answer: list[Any] = field(default_factory=list)

    @property
    def are_enough(self) -> bool:
        return len(self.seconds) >= self.most or sum(self.seconds) >= self.allowance

    def time(self, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        self.seconds.append(time.perf_counter() - start)
        return result


def time_transformation(build: Callable[[Data], Any], small: Data, data: Data, runs: Runs) -> None:
    runs.answer += checksum_of_records(build(small)), runs.time(lambda: pull(build(data)))
    while not runs.are_enough:
        runs.time(lambda: pull(build(data)))


def time_action(action: Action, small: Data, data: Data, runs: Runs) -> None:
    action.run(small)
    runs.answer.append(action.summarise(data, runs.time(lambda: action.run(data))))
    while not runs.are_enough:
        runs.time(lambda: action.run(data))


class _Batches:
    """Times each batch from the end of the one before. Spark pickles this into checkpoints."""

    def __init__(self, untimed: int, runs: Runs) -> None:
        self._untimed = untimed
        self._runs = runs
        self._ended = 0
        self._start = 0.0

    def note(self, value: Any) -> None:
        if self._ended <= self._untimed:
            self._runs.answer.append(value)

    def read(self, rdd: Any) -> None:
        self.note(pull(rdd) if self._ended else checksum_of_records(rdd))

    def end(self) -> None:
        if self._ended >= self._untimed:
            self._runs.seconds.append(time.perf_counter() - self._start)
        self._ended += 1
        if not self._runs.are_enough:
            request_batch()
        elif hasattr(StreamingContext, "drain"):
            StreamingContext.getActive().stop(False)
        self._start = time.perf_counter()


class _Streams:
    """Gives each RDD of the batches' `Data` as a stream."""

    def __init__(self, ssc: Any, batches: list[Data], note: Callable[[Any], None]) -> None:
        self._ssc = ssc
        self._batches = batches
        self.note = note

    def __getattr__(self, name: str) -> Any:
        # Wrapped, because Spark drops a batch's RDD from the cache when it is done with it.
        rdds = [data.sc.union([getattr(data, name)]) for data in self._batches]
        return self._ssc.queueStream(rdds)


def time_stream(operation: StreamOperation, small: Data, data: Data, runs: Runs) -> None:
    ssc = StreamingContext(data.sc, BATCH_SECONDS)
    try:
        if operation.needs_checkpoint:
            ssc.checkpoint(str(fresh_path()))
        batches = _Batches(1 + operation.history, runs)
        inputs = [small, *[data] * (operation.history + runs.most)]
        if stream := operation.build(_Streams(ssc, inputs, batches.note)):
            stream.foreachRDD(lambda rdd: batches.read(rdd))
        ssc.queueStream([data.sc.emptyRDD()] * len(inputs)).foreachRDD(lambda _: batches.end())
        ssc.start()
        request_batch()
        while not runs.are_enough and not ssc.awaitTerminationOrTimeout(0.05):
            pass
    finally:
        ssc.stop(False, False)
    # Only `saveAsTextFiles` leaves folders with a batch time in their names.
    if saved := sorted(Path().glob("output-*-*")):
        runs.answer.append(checksum_of_saved_text(saved[-1]))
