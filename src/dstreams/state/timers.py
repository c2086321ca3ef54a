"""The timers of the keys of one table, with a queue for each clock."""

from collections.abc import Callable, Sequence
from typing import Any

from dstreams.state.expiry import Expiry

BATCH_CLOCK, EVENT_CLOCK = 0, 1

# Its time in microseconds, its clock and its name. An event-time timeout has no name.
Timer = tuple[int, int, str | None]


class Timers:
    def __init__(self, new_dict: Callable[[], dict[Any, Any]]) -> None:
        # Each key's timers are in order of time.
        self.of_key: dict[Any, tuple[Timer, ...]] = new_dict()
        self._queues = Expiry(new_dict()), Expiry(new_dict())

    def set(self, changes: Sequence[tuple[Any, tuple[Timer, ...]]]) -> None:
        for key, timers in changes:
            if timers:
                self.of_key[key] = timers
            else:
                self.of_key.pop(key, None)
        for clock, queue in enumerate(self._queues):
            keys, times = [], []
            for key, timers in changes:
                for time, its_clock, _ in timers:
                    if its_clock == clock:
                        keys.append(key)
                        times.append(time)
                        break
                else:
                    queue.stamps.pop(key, None)
            if keys:
                queue.touch(keys, times)

    def clear(self) -> None:
        self.of_key.clear()
        for queue in self._queues:
            queue.clear()

    def take_due(self, clock: int, now: int) -> list[Any]:
        """The keys with a timer up to `now`. The caller must set the timers of each again."""
        return self._queues[clock].take_idle(now + 1)
