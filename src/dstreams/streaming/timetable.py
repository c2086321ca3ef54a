"""The times of batches, in milliseconds. They are multiples of the interval, and only go up."""

from collections import deque
from collections.abc import Collection


class Timetable:
    def __init__(self, interval: int, now: int) -> None:
        self._interval = interval
        # Slides count from `zero`.
        self.zero = self.committed = now - now % interval
        self._overdue: deque[int] = deque()
        self._resume_at = 0
        self.lead = 0

    def resume(
        self, zero: int, committed: int, unfinished: int | None, slides: Collection[int], now: int
    ) -> None:
        """Go on after downtime, which is skipped. The interval may have changed meanwhile."""
        self.zero, self.committed = zero - zero % self._interval, committed
        last = unfinished or committed
        # A drain runs ahead of the clock. Waiting for the clock to catch up could take days.
        self.lead = max(0, last - last % self._interval - now)
        self._resume_at = now - now % self._interval
        # Each window fires once more, or the batches since it last did would never be seen.
        firings = {self.next_multiple(last, slide) for slide in slides}
        missed = sorted(time for time in firings if last < time < self._resume_at)
        self._overdue = deque([unfinished, *missed] if unfinished else missed)

    @property
    def is_catching_up(self) -> bool:
        return bool(self._overdue)

    @property
    def next(self) -> int:
        if self._overdue:
            return self._overdue[0]
        return max(self._resume_at, self.next_multiple(self.committed + 1, self._interval))

    @property
    def due_at(self) -> int:
        """When, by the clock, the next batch runs."""
        return self.next - self.lead

    def next_multiple(self, time: int, slide: int) -> int:
        """The first time from `time` on at which a stream with this slide has a batch."""
        return time + (self.zero - time) % slide

    def skip_to(self, time: int) -> None:
        self._resume_at = time

    def advance(self) -> None:
        self.committed = self._overdue.popleft() if self._overdue else self.next
