"""Times reading a million keys from a checkpoint: `python benchmarks/stored_state.py`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from dstreams import SparkContext, StateSpec, StoredState, StreamingContext

KEYS = 1_000_000
RUNS = 3


@dataclass
class Visit:
    hits: int
    page: str


def keep(key, value, state):
    state.update(value)


def fill(checkpoint):
    with SparkContext("local[2]") as sc:
        ssc = StreamingContext(sc, 1)
        ssc.checkpoint(checkpoint)
        pairs = ssc.queueStream([sc.range(KEYS).map(lambda n: (f"user-{n}", n))])
        visits = pairs.mapValues(lambda n: Visit(n, "/docs"))
        for name, stream in {"integers": pairs, "dataclasses": visits}.items():
            stream.mapWithState(StateSpec.function(keep), name=name).foreachRDD(lambda _: None)
        ssc.drain()


def command(*arguments):
    """Seconds from launch to exit."""
    start = time.perf_counter()
    launch = [sys.executable, "-m", "dstreams", "state", *arguments]
    subprocess.run(launch, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def look_ups(checkpoint, name):
    """Seconds for the first call, and the median of a thousand later ones."""
    times = []
    with StoredState(checkpoint, name) as state:
        for number in range(1001):
            start = time.perf_counter()
            assert state.get(f"user-{number}") is not None
            times.append(time.perf_counter() - start)
    return times[0], statistics.median(times[1:])


def main(folder):
    fill(checkpoint := os.path.join(folder, "checkpoint"))
    for name in ("integers", "dataclasses"):
        for verb, last in [("get", "user-7"), ("export", "all.jsonl"), ("export", "all.parquet")]:
            argument = last if verb == "get" else os.path.join(folder, last)
            median = statistics.median(
                command(verb, checkpoint, name, argument) for _ in range(RUNS)
            )
            print(f"{name}: {verb} {last} {median:.2f} s", flush=True)
        first, later = look_ups(checkpoint, name)
        print(f"{name}: first get {first:.2f} s, later ones {1000 * later:.2f} ms", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
