"""What the Bytewax jobs share. They have a process for each worker, and no recovery."""

import gc
import multiprocessing
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.testing import cluster_main

from benchmarks.jobs.protocol import WORKERS, Settings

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


class Sink(DynamicSink, StatelessSinkPartition):
    def __init__(self, take: Callable[[list[Any]], object]) -> None:
        self.take = take

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "Sink":
        return self

    def write_batch(self, items: list[Any]) -> None:
        self.take(items)


def free_loopback_addresses() -> list[str]:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(WORKERS)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def run_flow(addresses: list[str], index: int, flow: Dataflow) -> None:
    gc.disable()  # The collector would rescan all the state, and find nothing.
    cluster_main(flow, addresses, index, epoch_interval=EPOCH)


def on_workers(work: Callable[[Settings, Callable[[Dataflow], None]], Any]) -> list[Any]:
    """`work` gets the settings and a function that runs its part of a dataflow."""
    settings, addresses = Settings.from_command_line(), free_loopback_addresses()
    arguments = [(settings, partial(run_flow, addresses, index)) for index in range(WORKERS)]
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        return pool.starmap(work, arguments, chunksize=1)
