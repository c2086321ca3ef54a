"""The driver's CPU time for one batch, with simulated workers that answer at once.

The job, the scheduler, the messages, the leases and the commit are the real ones.
"""

import pickle
import queue
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from operator import add
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import typer

sys.path.insert(1, str(Path(__file__).resolve().with_name("jobs")))
# For the sandbox that keeps Ray on loopback.
sys.path.insert(2, str(Path(__file__).resolve().parents[1] / "tests"))

import results
from support import ray_sandbox

from dstreams import DStream, ManualClock, Source, SparkConf, SparkContext, StreamingContext
from dstreams.engine.driver import Driver, Event, Member
from dstreams.engine.operators import Report, Store
from dstreams.engine.task import Settings, Written
from dstreams.engine.worker import Done, Message
from dstreams.rdd.master import Master
from dstreams.state.store import Updated
from dstreams.storage.entries import Extent

WORKERS_PER_NODE = 4
WARM_UP_BATCHES = 3
RAY_PARTITIONS = 100


class SimulatedWorkers:
    """A backend whose replies have the form and the size of a cluster's."""

    driver: Driver

    def __init__(self, workers: int, scratch: str) -> None:
        self.settings = Settings(scratch, 1 << 30, own_process=True, is_cluster=True)
        self.founders = {
            w: Member(f"0123abcd-{w}", str(w // WORKERS_PER_NODE)) for w in range(workers)
        }
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._logs: dict[int, str] = {}

    def send(self, worker: int, message: Message) -> None:
        message.encode()
        launch, _ = self.driver._launched[worker]
        name, sink = message.identity[0], launch.stage.sink
        path = f"{launch.stage.folder or self.settings.scratch}/{name}.0"
        if isinstance(sink, Store):
            written = Written([pickle.dumps([0])])
        elif isinstance(sink, Report):
            log = self._logs.setdefault(launch.index, path)
            written = Written(Updated((Extent(log, 0, 1 << 20),), [], name), (log,))
        else:
            written = Written(Extent(path, 1 << 20, 2 << 20), (path,))
        self._events.put((worker, pickle.dumps(Done(written, {}, None, None))))

    def kill(self, worker: int) -> None: ...

    def stack(self, worker: int) -> list[str]:
        return []

    def receive(self) -> Event | None:
        return self._events.get()

    def wake(self) -> None:
        self._events.put(None)

    def close(self) -> None: ...


class Ranges(Source):
    """One empty range for each partition, as a log with that many partitions would plan."""

    def __init__(self, partitions: int) -> None:
        self._plan = [[partition, 0, 0] for partition in range(partitions)]

    def start(self, surroundings: Any, position: Any) -> None:
        self._surroundings = surroundings

    def plan(self, limit: Any) -> Any:
        return self._plan

    def read(self, plan: Any) -> Any:
        return self._surroundings.rdd(lambda piece: [range(*piece[1:])], plan)

    def position(self) -> Any:
        return self._plan


def pairs(numbers: DStream) -> DStream:
    return numbers.map(lambda number: (number % 1000, 1))


def shuffled(numbers: DStream) -> DStream:
    return pairs(numbers).reduceByKey(add)


def stateful(numbers: DStream) -> DStream:
    return shuffled(numbers).updateStateByKey(lambda values, total: sum(values, total or 0))


JOBS = {"map": pairs, "map, shuffle": shuffled, "map, shuffle, state": stateful}


def measure(sc: SparkContext, job: Callable[..., DStream], batches: int) -> tuple[float, float]:
    """The CPU seconds of all the driver's threads for a batch, and its number of tasks."""
    clock, tasks, seconds = ManualClock(), [], []
    ssc = StreamingContext(sc, 1, clock=clock)
    with tempfile.TemporaryDirectory() as folder:
        ssc.checkpoint(folder)
        job(ssc.stream(Ranges(sc.defaultParallelism))).foreachRDD(lambda rdd: rdd.count())
        ssc.start()
        clock.advance(WARM_UP_BATCHES)
        sc._driver.watchers.append(lambda attempt: tasks.append(None))
        for _ in range(batches):
            start = time.process_time()
            clock.advance(1)
            seconds.append(time.process_time() - start)
        ssc.stop()
    return statistics.mean(seconds), len(tasks) / batches


def simulated(partitions: int) -> SparkContext:
    def start(master: Master, scratch: str, *others: Any) -> tuple[SimulatedWorkers, None]:
        return SimulatedWorkers(partitions, scratch), None

    with mock.patch.object(Master, "start", start):
        sc = SparkContext("ray")
    sc._driver._backend.driver = sc._driver
    return sc


def cell(seconds: float, tasks: float) -> str:
    return f"{seconds * 1000:,.1f} ms ({seconds / tasks * 1e6:.0f} µs a task)"


def main(
    partitions: Annotated[str, typer.Option(help="Counts, with commas.")] = "10,100,1000",
    batches: Annotated[int, typer.Option(min=1)] = 20,
    ray: Annotated[
        bool, typer.Option("--ray", help="Add the cost with two real workers on Ray.")
    ] = False,
) -> None:
    """The driver's CPU time for one batch, with as many simulated workers as partitions."""
    if ray:
        ray_sandbox.enter()
    counts = [int(count) for count in partitions.split(",")]
    header = ["Job", *(f"{count:,} partitions" for count in counts)]
    rows = [
        [name, *(cell(*measure(simulated(count), job, batches)) for count in counts)]
        for name, job in JOBS.items()
    ]
    if ray:
        header.append(f"{RAY_PARTITIONS} on Ray")
        conf = SparkConf().set("spark.default.parallelism", RAY_PARTITIONS)
        for row, job in zip(rows, JOBS.values(), strict=True):
            row.append(cell(*measure(SparkContext("ray[2]", conf=conf), job, batches)))
    print(f"Means of {batches} batches; {results.machine()}.\n")
    print(results.table(header, rows))


if __name__ == "__main__":
    typer.run(main)
