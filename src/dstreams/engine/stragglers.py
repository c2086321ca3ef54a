"""Notices tasks that take much longer than the others of their stage."""

import statistics
import weakref

from dstreams.engine.lineage import Stage

_TIMES_THE_MEDIAN = 4
# Ending the slower attempt costs its worker's state a replay, which a short wait is not worth.
_LEAST_SECONDS = 2.0


class Stragglers:
    def __init__(self) -> None:
        self._seconds: weakref.WeakKeyDictionary[Stage, list[float]] = weakref.WeakKeyDictionary()

    def note(self, stage: Stage, seconds: float) -> None:
        """A task has succeeded."""
        self._seconds.setdefault(stage, []).append(seconds)

    def is_late(self, stage: Stage, seconds: float) -> bool:
        """Whether a task that has run for so long is one. Half of its stage must be done."""
        known = self._seconds.get(stage, ())
        if seconds < _LEAST_SECONDS or 2 * len(known) < stage.count:
            return False
        return seconds > _TIMES_THE_MEDIAN * statistics.median(known)
