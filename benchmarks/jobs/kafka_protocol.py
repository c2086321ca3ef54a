"""What the Kafka benchmark tells a job. The benchmark itself reads and checks the output."""

import json
import multiprocessing
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass

from protocol import WORKERS, report

USERS = 100_000
SINK_BATCHES = 8
# Every producer and consumer gets what dstreams sets for itself, where its engine allows.
PRODUCER = {"partitioner": "murmur2_random", "compression.type": "lz4", "linger.ms": 20}
CONSUMER = {"fetch.queue.backoff.ms": 2}

Span = tuple[float, float]


@dataclass(frozen=True)
class KafkaSettings:
    job: str
    brokers: str
    input: str
    messages: int
    output: str = ""
    class_path: str = ""

    @classmethod
    def from_command_line(cls) -> "KafkaSettings":
        return cls(**json.loads(sys.argv[1]))


def events(count: int, seed: int = 0) -> list[tuple[str, str]]:
    """Keys and values."""
    dice = random.Random(seed)
    users = dice.choices(range(USERS), k=count)
    return [
        (f"user-{user}", f'{{"page": "/products/{dice.randrange(5000)}", "time": {n}}}')
        for n, user in enumerate(users)
    ]


def sink_share(settings: KafkaSettings, worker: int) -> list[tuple[str, str]]:
    """What one worker writes in each batch."""
    return events(settings.messages // SINK_BATCHES // WORKERS, seed=worker)


def report_processes(work: Callable[[int], Span]) -> None:
    """Run `work` in a process for each worker, and time from the first start to the last end."""
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        starts, ends = zip(*pool.map(work, range(WORKERS), chunksize=1), strict=True)
    report(max(ends) - min(starts), ())
