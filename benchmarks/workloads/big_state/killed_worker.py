"""The job, which kills a worker of its own at chosen points of the log's cycle."""

import pickle
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.jobs.protocol import (
    WORKERS,
    Settings,
    checkpoint_folder,
    combine,
    digest_of,
    report,
)
from benchmarks.jobs.scripts import context
from benchmarks.workloads.big_state.job import add_one_value, initial_state_and_updates
from dstreams import StateSpec, StreamingListener

KILLS = 3
# A snapshot ends the cycle. The worst kills begin this many batches before it would.
BATCHES_BEFORE_END = 2 * KILLS
UNPICKLE = """
import pickle, sys, time
data = open(sys.argv[1], "rb").read()
start = time.perf_counter()
state = pickle.loads(data)
print(time.perf_counter() - start)
"""


def kill_worker():
    workers = psutil.Process().children()
    if len(workers) != WORKERS:
        raise RuntimeError(f"Expected {WORKERS} workers, but found {workers}.")
    workers[0].kill()


def checkpoint_bytes():
    total = 0
    for path in Path(checkpoint_folder()).rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total


class Killer(StreamingListener):
    """Watches the checkpoint's size through one cycle, and kills in the next.

    A batch is timed from the end of the one before, so a kill counts from its signal.
    """

    def __init__(self):
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.growth: dict[str, list[float]] = defaultdict(list)
        self._sizes: list[int] = []
        self._size_at: dict[str, int] = {}
        self._calm_until = 0
        self._kind = "first"
        self._start = 0.0

    def onBatchCompleted(self, batchCompleted):
        self.seconds[self._kind].append(time.perf_counter() - self._start)
        self._sizes.append(checkpoint_bytes())
        self._kind = self._next_kind()
        self.growth[self._kind].append(self._sizes[-1] / self._sizes[0])
        self._start = time.perf_counter()
        if self._kind != "ordinary":
            kill_worker()

    def _next_kind(self):
        sizes = self._sizes
        if not self._size_at and sizes[-1] < 0.8 * max(sizes):
            peak = sizes.index(max(sizes))
            self._size_at = {"typical": sizes[peak // 2], "worst": sizes[peak - BATCHES_BEFORE_END]}
            # The other partition's snapshot may end a little later.
            self._calm_until = len(sizes) + 3
        if not self._size_at or len(sizes) < self._calm_until or self._kind != "ordinary":
            return "ordinary"
        for kind, size in self._size_at.items():
            if len(self.seconds[kind]) < KILLS and sizes[-1] >= size:
                return kind
        return "ordinary"


def seconds_to_start_python():
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    return time.perf_counter() - start


def seconds_to_unpickle(path):
    """In a new process, which like a new worker must first get the memory from the system."""
    return float(subprocess.check_output([sys.executable, "-c", UNPICKLE, path]))


def seconds_to_replace_idle_worker(sc):
    job = sc.parallelize(range(WORKERS), WORKERS).map(abs)
    job.collect()
    start = time.perf_counter()
    kill_worker()
    job.collect()
    return time.perf_counter() - start


settings, ssc = Settings.from_command_line(), context()
idle = median(seconds_to_replace_idle_worker(ssc.sparkContext) for _ in range(KILLS))
initial, updates = initial_state_and_updates(ssc, settings)
totals = updates.mapWithState(StateSpec.function(add_one_value).initialState(initial))
killer, digests, pickled = Killer(), [], Path("state.pickle").resolve()


def keep_if_last(rdd):
    if sum(map(len, killer.seconds.values())) + 1 == settings.batches:
        digests.extend(rdd.mapPartitions(lambda rows: [digest_of(rows)]).collect())
        pickled.write_bytes(pickle.dumps(dict(rdd.glom().first())))


totals.foreachRDD(lambda rdd: rdd.count())
totals.stateSnapshots().foreachRDD(keep_if_last)
ssc.addStreamingListener(killer)
ssc.drain(stopSparkContext=True)
if not (killer.seconds["typical"] and killer.seconds["worst"]):
    raise SystemExit(f"The log did not go through two cycles in {settings.batches} batches.")
ordinary = median(killer.seconds["ordinary"])
extra = {point: median(killer.seconds[point]) - ordinary for point in ("typical", "worst")}
start = median(seconds_to_start_python() for _ in range(KILLS))
unpickle = median(seconds_to_unpickle(pickled) for _ in range(KILLS))
growth = {point: median(killer.growth[point]) for point in extra}
report(digest=combine(digests), budget=start + 2 * unpickle, idle=idle, growth=growth, **extra)
