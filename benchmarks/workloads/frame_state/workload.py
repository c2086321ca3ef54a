"""Duplicates, and a join of views with the clicks that follow them, over the ad events."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import inputs
from benchmarks.harness.cases import Case, Row, Setup
from benchmarks.jobs.protocol import Digest, Settings, digest_of

# In milliseconds: how much later than a view its user's click counts.
WITHIN = 60_000


def pairs(events: list[dict]) -> Iterator[tuple[str, int, int]]:
    views = defaultdict(list)
    for event in events:
        if event["event_type"] == "view":
            views[event["user_id"]].append(event["event_time"])
    for event in events:
        if event["event_type"] == "click":
            user, time = event["user_id"], event["event_time"]
            yield from ((user, seen, time) for seen in views[user] if 0 <= time - seen <= WITHIN)


def expected(settings: Settings) -> Digest:
    events = map(json.loads, settings.lines())
    if settings.query == "duplicates":
        return digest_of({(event["user_id"], event["ad_id"]) for event in events})
    names = ("user_id", "event_type", "event_time")
    return digest_of(pairs([{name: event[name] for name in names} for event in events]))


def rows(setup: Setup) -> Iterator[Row]:
    script, events = Path(__file__).with_name("frames.py"), inputs.events(setup)
    amount = inputs.FILES * setup.scaled(inputs.LINES_PER_FILE)
    for query in ("duplicates", "join"):
        yield Row(
            f"Frames, {query}", Case(script, events, expected, {"query": query}, amount, "events")
        )
