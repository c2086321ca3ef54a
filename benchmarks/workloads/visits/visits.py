"""The Python functions of the job, which every engine calls."""

import json
from collections.abc import Iterable

from benchmarks.jobs.protocol import Digest

GAP_MS = 100_000
Visit = tuple[int, int, int]


def user_and_time(line: str) -> tuple[str, int]:
    event = json.loads(line)
    return event["user_id"], event["event_time"]


def extend(visit: Visit | None, now: int) -> Visit:
    """The user's (start, last, count) after an event. A long gap starts a new visit."""
    if visit is None or now - visit[1] > GAP_MS:
        return now, now, 1
    return visit[0], now, visit[2] + 1


def tally(outputs: Iterable[tuple[str, Visit]]) -> Digest:
    """A digest that is cheap enough to serve as the sink of the timed job."""
    records = durations = counts = 0
    for _, (start, last, count) in outputs:
        records += 1
        durations += last - start
        counts += count
    return records, durations, counts
