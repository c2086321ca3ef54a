"""Workers that answer at once. The scheduler, the messages, the leases and the commit are real.

This is the only file of the benchmarks that uses dstreams' internals.
"""

import pickle
import queue
from unittest import mock

from dstreams import SparkContext
from dstreams.engine.driver import Driver, Event, Member
from dstreams.engine.operators import Report, Store
from dstreams.engine.task import WorkerSettings, Written
from dstreams.engine.worker import Done
from dstreams.rdd.master import Master
from dstreams.state.store import Updated
from dstreams.storage.entries import Extent

WORKERS_PER_NODE = 4


class SimulatedWorkers:
    """A backend whose replies have the form and the size of a cluster's."""

    driver: Driver

    def __init__(self, workers, scratch):
        self.settings = WorkerSettings(scratch, 1 << 30, own_process=True, is_cluster=True)
        self.initial_workers = {
            w: Member(f"0123abcd-{w}", str(w // WORKERS_PER_NODE)) for w in range(workers)
        }
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._logs: dict[int, str] = {}

    def send(self, worker, message):
        message.encode()
        launch, _ = self.driver._launched[worker]
        name, sink = message.identity[0], launch.stage.sink
        path = f"{launch.stage.folder or self.settings.scratch}/{name}.0"
        if isinstance(sink, Store):
            written = Written([pickle.dumps([0])])
        elif isinstance(sink, Report):
            if launch.index not in self._logs:
                # The commit checks that the log is there.
                with open(path, "wb") as file:
                    file.truncate(1 << 20)
            log = self._logs.setdefault(launch.index, path)
            written = Written(Updated((Extent(log, 0, 1 << 20),), [], name), (log,))
        else:
            written = Written(Extent(path, 1 << 20, 2 << 20), (path,))
        self._events.put((worker, pickle.dumps(Done(written, {}, None, None))))

    def kill(self, worker): ...

    def stack(self, worker):
        return []

    def receive(self):
        return self._events.get()

    def wake(self):
        self._events.put(None)

    def close(self): ...


def simulated(partitions):
    def start(master, scratch, *others):
        return SimulatedWorkers(partitions, scratch), None

    with mock.patch.object(Master, "start", start):
        sc = SparkContext("ray")
    sc.runtime.driver._backend.driver = sc.runtime.driver
    return sc
