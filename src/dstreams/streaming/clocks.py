"""What tells a job that a batch is due."""

import threading
import time
from typing import Protocol

from dstreams.durations import Duration, milliseconds
from dstreams.streaming.job import StreamingJob

# A smaller change of the clock is waited out or caught up with.
_LEAST_STEP_MILLISECONDS = 1000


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
        now, offset = self._read()
        while not job.stopping.wait((job.due_at - now) / 1000):
            now, offset = self._look(job, offset)
            job.run_due(now)
            now, offset = self._look(job, offset)
        job.report_if_unheard()

    def _look(self, job: StreamingJob, earlier: int) -> tuple[int, int]:
        """Read the clock. If it has been set since it had the `earlier` offset, tell the job."""
        now, offset = self._read()
        if abs(offset - earlier) >= _LEAST_STEP_MILLISECONDS:
            job.follow_clock_step(offset - earlier, now)
        return now, offset

    def _read(self) -> tuple[int, int]:
        """The time, and its offset from the monotonic clock, which nobody sets."""
        while True:
            before, now, after = time.monotonic(), self.now(), time.monotonic()
            # A thread that is held up between the two clocks would see a step that is none.
            if after - before < 0.1:
                return now, now - round(after * 1000)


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
