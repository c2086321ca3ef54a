"""What the jobs have in common on every engine."""

import multiprocessing
import random
from collections.abc import Callable

from benchmarks.jobs.protocol import WORKERS, report

TOPIC = "events"
USERS = 100_000
SINK_BATCHES = 8
# Every producer and consumer gets what dstreams sets for itself, where its engine allows.
PRODUCER = {"partitioner": "murmur2_random", "compression.type": "lz4", "linger.ms": 20}
CONSUMER = {"fetch.queue.backoff.ms": 2}


def events(count: int, seed: int = 0) -> list[tuple[str, str]]:
    """Keys and values."""
    dice = random.Random(seed)
    users = dice.choices(range(USERS), k=count)
    return [
        (f"user-{user}", f'{{"page": "/products/{dice.randrange(5000)}", "time": {n}}}')
        for n, user in enumerate(users)
    ]


def sink_share(messages: int, worker: int) -> list[tuple[str, str]]:
    """What one worker writes in each batch."""
    return events(messages // SINK_BATCHES // WORKERS, seed=worker)


def report_processes(work: Callable[[int], tuple[float, float]]) -> None:
    """Run `work` in a process for each worker, and time from the first start to the last end."""
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        starts, ends = zip(*pool.map(work, range(WORKERS), chunksize=1), strict=True)
    report(seconds=max(ends) - min(starts))
