"""The event-time workloads, and what they must compute."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import event_windows
import inputs
from engines import DSTREAMS
from expected import lines_of
from protocol import Digest, Settings, digest_of
from workloads import UPDATES_PER_KEY, Case, Comparison

WARM_UP_BATCHES = 30


def event_time_workloads(root: Path, scale: float) -> dict[str, list[Comparison]]:
    events = math.ceil(200_000 * scale)
    models = {"ads-tumbling": ads_tumbling, "ads-sliding": ads_sliding, "sessions": sessions}
    workloads = {}
    for job, model in models.items():
        files = inputs.events(root, events)
        # Spark is fastest with few batches. dstreams sizes its own.
        settings = Settings(job, str(files.path), files_per_batch=10)
        script, amount = "event_windows_dstreams.py", inputs.FILES * events
        ours = Case(job, "dstreams", DSTREAMS, script, settings, files, model, amount, "events")
        workloads[job] = [
            Comparison(
                ours, replace(ours, label=label, engine=e, script=f"event_windows_{e}.py"), 2
            )
            for e, label in (("spark", "Spark Structured Streaming"), ("bytewax", "Bytewax"))
        ]
    keys = math.ceil(100_000 * scale)
    workloads["open-windows"] = [
        Comparison(open_windows(root, kind, 10 * keys), open_windows(root, kind, keys), 0.5)
        for kind in ("tumbling", "session")
    ]
    return workloads


def open_windows(root: Path, kind: str, keys: int) -> Case:
    timed = max(100, math.ceil(UPDATES_PER_KEY * keys / inputs.UPDATES_PER_BATCH))
    updates = inputs.updates(root, keys, WARM_UP_BATCHES + timed)
    settings = Settings(kind, str(updates.path), 0, WARM_UP_BATCHES, timed, keys)
    job, script = f"{keys:,} open {kind} windows", "open_windows_dstreams.py"
    return Case(job, "dstreams", DSTREAMS, script, settings, updates, by_number, timed, "batches")


def ads_tumbling(settings: Settings) -> Digest:
    return views(settings, *event_windows.FIXED["ads-tumbling"])


def ads_sliding(settings: Settings) -> Digest:
    return views(settings, *event_windows.FIXED["ads-sliding"])


def views(settings: Settings, size: int, slide: int) -> Digest:
    campaign_of = settings.campaigns()
    counts = Counter(
        (campaign_of[event["ad_id"]], event["event_time"] // slide * slide - back)
        for event in map(json.loads, lines_of(settings))
        if event["event_type"] == "view"
        for back in range(0, size, slide)
    )
    windows = ((key, start, start + size, count) for (key, start), count in counts.items())
    return event_windows.closed_digest(windows, settings)


def sessions(settings: Settings) -> Digest:
    def windows() -> Iterator[tuple[str, int, int, int]]:
        latest: dict[str, tuple[int, int, int]] = {}
        for event in map(json.loads, lines_of(settings)):
            user, now = event["user_id"], event["event_time"]
            start, end, count = latest.get(user, (now, now, 0))
            if now > end:
                yield user, start, end, count
                start, count = now, 0
            latest[user] = start, now + event_windows.GAP, count + 1
        yield from ((user, *session) for user, session in latest.items())

    return event_windows.closed_digest(windows(), settings)


def by_number(settings: Settings) -> Digest:
    return digest_of(Counter(chain(*event_windows.open_window_batches(settings))).items())
