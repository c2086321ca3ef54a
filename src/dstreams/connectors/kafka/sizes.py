"""Fits a batch to a limit in bytes, when offsets only count records."""

import time
from contextlib import closing

from dstreams.connectors.kafka.fetching import Fetcher
from dstreams.connectors.kafka.offsets import Offsets
from dstreams.connectors.kafka.ranges import Range
from dstreams.engine.outages import retry_outages

# What a record costs besides its key and value.
_OVERHEAD_BYTES = 32
_ASSUMED_BYTES = 256
_SAMPLED_RECORDS = 100
_SECONDS_BETWEEN_SAMPLES = 30


class Sizes:
    """The mean size of each topic's records, from a few that the driver reads now and then."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._means: dict[str, int] = {}
        self._due: dict[str, float] = {}

    def bytes_of(self, counts: Offsets) -> int:
        return sum(n * self._means.get(topic, _ASSUMED_BYTES) for (topic, _), n in counts.items())

    def sample(self, starts: Offsets, waiting: Offsets) -> None:
        for place, count in waiting.items():
            topic, start = place[0], starts[place]
            if count > _SAMPLED_RECORDS and time.monotonic() >= self._due.get(topic, 0):
                self._due[topic] = time.monotonic() + _SECONDS_BETWEEN_SAMPLES
                self._measure(Range(*place, start, start + _SAMPLED_RECORDS))

    def _measure(self, sample: Range) -> None:
        def first_sizes() -> list[int]:
            with closing(self._fetcher.messages(sample, skips_lost=True)) as chunks:
                return [len(one.key() or b"") + len(one) for one in next(chunks, [])]

        if sizes := retry_outages(first_sizes):
            self._means[sample.topic] = sum(sizes) // len(sizes) + _OVERHEAD_BYTES


def shares(waiting: Offsets, most: int) -> Offsets:
    """Divide `most` records in proportion to what waits, rounding up for the smallest backlogs."""
    rest = sum(waiting.values())
    taken = {}
    for place, count in sorted(waiting.items(), key=lambda item: item[1]):
        taken[place] = min(count, -(-most * count // rest))
        most, rest = most - taken[place], rest - count
    return taken
