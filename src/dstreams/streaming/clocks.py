"""What tells a job that a batch is due."""

import threading
import time
from typing import Protocol

from dstreams.durations import Duration, milliseconds
from dstreams.streaming.job import StreamingJob


class Clock(Protocol):
    def now(self) -> int:
        """Milliseconds since the epoch."""

    def drive(self, job: StreamingJob) -> None:
        """From now on, run the job's batches as they fall due."""


class SystemClock:
    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def drive(self, job: StreamingJob) -> None:
        threading.Thread(target=self._tick, args=(job,), name="dstreams-timer", daemon=True).start()

    def _tick(self, job: StreamingJob) -> None:
        while not job.stopping.wait(job.due_at / 1000 - time.time()):
            job.run_due(self.now())
        job.report_if_unheard()


class ManualClock:
    """A clock for tests, which moves only when told: `StreamingContext(sc, 1, clock=clock)`."""

    def __init__(self, start: float = 0) -> None:
        """`start` is in seconds since the epoch."""
        self._now = round(start * 1000)
        self._job: StreamingJob | None = None

    def now(self) -> int:
        return self._now

    def drive(self, job: StreamingJob) -> None:
        self._job = job

    def advance(self, duration: Duration) -> None:
        """Run the batches that fall due, in this thread, and raise what one of them raises."""
        end = self._now + milliseconds(duration, "The step", least=0)
        job = self._job
        while job and not job.stopping.is_set() and job.due_at <= end:
            self._now = max(self._now, job.due_at)
            job.run_due(self._now)
            job.raise_error()
        self._now = end
