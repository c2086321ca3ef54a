"""The recent past of a job, and its totals."""

import bisect
import secrets
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Literal

from dstreams.engine.long_tasks import LongTask
from dstreams.monitoring.records import (
    BatchRecord,
    DeadLetter,
    Fault,
    Notice,
    SourceTotals,
    Stream,
    WatermarkFigures,
    WorkerTotals,
)
from dstreams.streaming.events import Activity

BATCHES_KEPT = 300
MESSAGES_KEPT = 20
SECONDS_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class History:
    """The job's threads write it and the server's reads it, each while holding `lock`."""

    def __init__(self, name: str, master: str, interval: float, is_draining: bool) -> None:
        self.lock = threading.RLock()
        # Tells an open page that another job has taken the port.
        self.id = secrets.token_hex(8)
        self.name, self.master, self.interval = name, master, interval
        self.is_draining = is_draining
        self.streams: list[Stream] = []
        self.phase: Literal["starting", "running", "stopped", "failed"] = "starting"
        self.fault: Fault | None = None
        # These three are readings of `time.perf_counter`.
        self.started_at = time.perf_counter()
        self.ended_at: float | None = None
        self.busy_since: float | None = None
        self.activity: Activity = ""
        # Where the stages that are running now end.
        self.running_stages: Callable[[], list[str]] = list
        self.long_tasks: Callable[[], list[LongTask]] = list

        self.batches: deque[BatchRecord] = deque(maxlen=BATCHES_KEPT)
        self.notices: deque[Notice] = deque(maxlen=MESSAGES_KEPT)
        self.latest_letters: deque[DeadLetter] = deque(maxlen=MESSAGES_KEPT)
        # These three are by the operator's label in a checkpoint.
        self.sources: defaultdict[str, SourceTotals] = defaultdict(SourceTotals)
        self.state_bytes: dict[str, int] = {}
        self.watermarks: dict[str, WatermarkFigures] = {}
        self.workers: defaultdict[int, WorkerTotals] = defaultdict(WorkerTotals)

        self.committed = self.dead_letters = self.recomputed = 0
        self.committed_at: float | None = None
        self.batch_seconds = 0.0
        self.batches_by_seconds = [0] * (len(SECONDS_BUCKETS) + 1)

    @property
    def uptime(self) -> float:
        return (self.ended_at or time.perf_counter()) - self.started_at

    def add(self, batch: BatchRecord) -> None:
        self.batches.append(batch)
        self.recomputed += batch.figures.recomputed

    def count_commit(self, seconds: float, dead_letters: int) -> None:
        self.committed += 1
        self.committed_at = time.time()
        self.dead_letters += dead_letters
        self.batch_seconds += seconds
        self.batches_by_seconds[bisect.bisect_left(SECONDS_BUCKETS, seconds)] += 1

    def end(self, fault: Fault | None) -> None:
        self.phase, self.fault = "failed" if fault else "stopped", fault
        self.ended_at, self.busy_since, self.running_stages = time.perf_counter(), None, list
        self.long_tasks = list
