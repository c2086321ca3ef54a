"""The visits job in Bytewax with no recovery, timed from starting the workers to their end."""

import gc
import multiprocessing
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path

import bytewax.operators as op
from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.testing import cluster_main
from protocol import WORKERS, Digest, Settings, combine, report
from visits import Visit, extend, tally, user_and_time

LINES_PER_READ = 10_000
EPOCH = timedelta(seconds=10)


class Lane(StatelessSourcePartition):
    def __init__(self, files: list[Path]) -> None:
        self.reads = self.read(files)

    @staticmethod
    def read(files: list[Path]) -> Iterator[list[str]]:
        for path in files:
            with path.open() as file:
                while lines := list(islice(file, LINES_PER_READ)):
                    yield lines

    def next_batch(self) -> list[str]:
        return next(self.reads)


class Lanes(DynamicSource):
    """Keeps each user's events in order, which Bytewax's own `DirSource` does not."""

    def __init__(self, files: list[Path]) -> None:
        self.files = files

    def build(self, step_id: str, worker_index: int, worker_count: int) -> Lane:
        return Lane(self.files[worker_index::worker_count])


class Tallies(DynamicSink, StatelessSinkPartition):
    def __init__(self) -> None:
        self.digests: list[Digest] = []

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "Tallies":
        return self

    def write_batch(self, items: list[tuple[str, Visit]]) -> None:
        self.digests.append(tally(items))


def track(visit: Visit | None, now: int) -> tuple[Visit, Visit]:
    visit = extend(visit, now)
    return visit, visit


def work(files: list[Path], addresses: list[str], index: int) -> Digest:
    gc.disable()  # The collector would rescan the state of every user, and find nothing.
    flow, sink = Dataflow("visits"), Tallies()
    lines = op.input("read", flow, Lanes(files))
    events = op.flat_map_batch("parse", lines, lambda batch: list(map(user_and_time, batch)))
    op.output("tally", op.stateful_map("track", events, track), sink)
    cluster_main(flow, addresses, index, epoch_interval=EPOCH)
    return combine(sink.digests)


def free_loopback_addresses() -> list[str]:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(WORKERS)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def main() -> None:
    worker = partial(work, Settings.from_command_line().files, free_loopback_addresses())
    start = time.perf_counter()
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        digests = pool.map(worker, range(WORKERS), chunksize=1)
    report(time.perf_counter() - start, combine(digests))


if __name__ == "__main__":
    main()
