"""What the queries have in common on every engine. Times are in milliseconds."""

import json
from collections.abc import Iterable
from typing import Any

from benchmarks.jobs.protocol import Digest, Settings, digest_of

DELAY = 10_000
GAP = 30_000
# The size and the slide of the queries that count views by campaign. "session" counts by user.
FIXED = {"tumbling": (10_000, 10_000), "sliding": (60_000, 10_000)}


def cut_off(settings: Settings) -> int:
    """Engines differ on the windows at the very end of the input, so only earlier ones count."""
    with settings.files[-1].open("rb") as file:
        file.seek(max(0, settings.files[-1].stat().st_size - 1000))
        return json.loads(file.readlines()[-1])["event_time"] - 2 * DELAY


def closed_digest(windows: Iterable[tuple[Any, int, int, int]], settings: Settings) -> Digest:
    """Of (key, start, end, count)."""
    last_end = cut_off(settings)
    return digest_of(window for window in windows if window[2] <= last_end)
