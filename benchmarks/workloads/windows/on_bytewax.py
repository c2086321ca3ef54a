"""Timed from the start of the dataflow."""

import json
import time
from datetime import UTC, datetime, timedelta
from operator import itemgetter

import bytewax.operators as op
import bytewax.operators.windowing as win
from bytewax.dataflow import Dataflow

from benchmarks.jobs.dataflows import Lanes, Sink, on_workers
from benchmarks.jobs.protocol import combine, report
from benchmarks.workloads.windows.queries import DELAY, FIXED, GAP, closed_digest

ZERO = datetime.fromtimestamp(0, UTC)
MILLISECOND = timedelta(milliseconds=1)
# Its watermark is for each key, so a campaign must wait out any drift between the two readers.
DRIFT = timedelta(hours=2)


def clock(wait):
    """It does not move with the system's, which would make a replay's results depend on speed."""
    return win.EventClock(lambda ms: ZERO + ms * MILLISECOND, wait, lambda: ZERO, lambda _: None)


def views(lines, settings):
    campaign_of, (size, slide) = settings.campaigns(), FIXED[settings.query]

    def parse(batch):
        events = (event for event in map(json.loads, batch) if event["event_type"] == "view")
        return [(campaign_of[event["ad_id"]], event["event_time"]) for event in events]

    def as_window(key, number, count):
        return key, number * slide, number * slide + size, count

    windower = win.SlidingWindower(size * MILLISECOND, slide * MILLISECOND, ZERO)
    times = op.flat_map_batch("parse", lines, parse)
    counting = int, lambda count, _: count + 1, int.__add__
    counts = win.fold_window("count", times, clock(DRIFT), windower, *counting, ordered=False)
    return counts.down, as_window


def sessions(lines, settings):
    def parse(batch):
        return list(map(itemgetter("user_id", "event_time"), map(json.loads, batch)))

    def as_window(key, number, times):
        return key, min(times), max(times) + GAP, len(times)

    times = op.flat_map_batch("parse", lines, parse)
    timing = clock(DELAY * MILLISECOND), win.SessionWindower(GAP * MILLISECOND)
    listing = tuple, lambda times, time: (*times, time), tuple.__add__
    return win.fold_window("list", times, *timing, *listing, ordered=False).down, as_window


def work(settings, run):
    flow, kept = Dataflow("windows"), []
    lines = op.input("read", flow, Lanes(settings.files))
    closed, as_window = (views if settings.query in FIXED else sessions)(lines, settings)
    op.output("keep", closed, Sink(kept.extend))
    start = time.perf_counter()
    run(flow)
    seconds = time.perf_counter() - start
    return seconds, closed_digest((as_window(key, *result) for key, result in kept), settings)


if __name__ == "__main__":
    seconds, digests = zip(*on_workers(work), strict=True)
    report(seconds=max(seconds), digest=combine(digests))
