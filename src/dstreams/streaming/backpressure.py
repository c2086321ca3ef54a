"""Backpressure: sizes batches so that, under a backlog, each takes about one interval."""

from dstreams.settings import Settings
from dstreams.streaming.source import Amount

# Shorter batches would spend their time on overhead, and a backlog would grow.
_LEAST_TARGET_SECONDS = 1.0
_FIRST_BYTES_PER_SECOND = 4 << 20
_LEAST_BYTES = 64 << 10
_MOST_BYTES = 256 << 20
_MOST_CHANGE = 4
# However long the part of a batch that does not depend on its size, it gets at most this share.
_MOST_OVERHEAD = 1 / 3


class Backpressure:
    """The sizes above are for each partition, apart from the least."""

    def __init__(self, settings: Settings, interval: int, partitions: int) -> None:
        self._target = max(interval / 1000, _LEAST_TARGET_SECONDS)
        self._most = _MOST_BYTES * partitions
        self._adapts = settings.backpressure
        first = min(self._most, int(_FIRST_BYTES_PER_SECOND * partitions * self._target))
        self._records = per_batch(settings.max_rate, interval)
        initial = per_batch(settings.initial_rate, interval)
        records = min(filter(None, [initial, self._records]), default=None)
        self.limit = Amount(first if self._adapts else self._most, records)
        self._overhead = 0.0
        self._last: tuple[int, float] | None = None

    def observe(self, size: int, seconds: float) -> None:
        """Take note of a batch that read `size` bytes from its busiest source."""
        if not size:
            return
        limit = self.limit.bytes
        self._estimate_overhead(size, seconds)
        target = max(self._target, self._overhead / _MOST_OVERHEAD)
        # A batch far below the limit is mostly overhead, and says little about speed.
        if self._adapts and (seconds > target or 2 * size > limit):
            fitting = int(size * target / seconds)
            limit = max(limit // _MOST_CHANGE, min(fitting, limit * _MOST_CHANGE))
        self.limit = Amount(max(_LEAST_BYTES, min(limit, self._most)), self._records)

    def _estimate_overhead(self, size: int, seconds: float) -> None:
        """Where the line through this batch and the last one of another size meets size 0."""
        if self._last:
            (small, brief), (large, long) = sorted([self._last, (size, seconds)])
            if large < 1.5 * small:
                # The estimate fades, so that the size moves and it is tested again.
                self._overhead *= 0.9
                return
            per_byte = max(0.0, (long - brief) / (large - small))
            self._overhead = max(0.0, min(brief - per_byte * small, long))
        self._last = size, seconds


def per_batch(rate: float | None, interval: int) -> int | None:
    """A limit in records a second, as one in records a batch."""
    return None if rate is None else max(1, int(rate * interval / 1000))
