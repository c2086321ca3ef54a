"""What tells a query that a batch is due."""

import threading
import time
from typing import Protocol

from dstreams.durations import Duration, milliseconds
from dstreams.streaming.query import Query

# A smaller change of the clock is waited out or caught up with.
_LEAST_STEP_MILLISECONDS = 1000


class Clock(Protocol):
    def now(self) -> int:
        """Milliseconds since the epoch."""

    def drive(self, query: Query) -> None:
        """From now on, run the query's batches as they fall due."""


class SystemClock:
    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def drive(self, query: Query) -> None:
        timer = threading.Thread(
            target=self._tick, args=[query], name="dstreams-timer", daemon=True
        )
        timer.start()

    def _tick(self, query: Query) -> None:
        now, offset = self._read()
        while not query.stopping.wait((query.due_at - now) / 1000):
            now, offset = self._look(query, offset)
            query.run_due(now)
            now, offset = self._look(query, offset)
        query.report_if_unheard()

    def _look(self, query: Query, earlier: int) -> tuple[int, int]:
        """Read the clock. If it has been set since it had the `earlier` offset, tell the query."""
        now, offset = self._read()
        if abs(offset - earlier) >= _LEAST_STEP_MILLISECONDS:
            query.follow_clock_step(offset - earlier, now)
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
        self._queries: list[Query] = []

    def now(self) -> int:
        return self._now

    def drive(self, query: Query) -> None:
        self._queries.append(query)

    def advance(self, duration: Duration) -> None:
        """Run the batches that fall due, in this thread, and raise what one of them raises."""
        end = self._now + milliseconds(duration, "The step", least=0)
        while due := [q for q in self._queries if not q.stopping.is_set() and q.due_at <= end]:
            query = min(due, key=lambda query: query.due_at)
            self._now = max(self._now, query.due_at)
            query.run_due(self._now)
            query.raise_error()
        self._now = end
