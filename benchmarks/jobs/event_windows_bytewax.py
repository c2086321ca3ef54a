"""Event-time windows in Bytewax with no recovery, timed from the start of the dataflow."""

import gc
import json
import multiprocessing
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import itemgetter
from typing import Any

import bytewax.operators as op
import bytewax.operators.windowing as win
from bytewax.dataflow import Dataflow
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.testing import cluster_main
from event_windows import DELAY, FIXED, GAP, closed_digest
from protocol import WORKERS, Digest, Settings, combine, report
from visits_bytewax import EPOCH, Lanes, free_loopback_addresses

ZERO = datetime.fromtimestamp(0, UTC)
MILLISECOND = timedelta(milliseconds=1)
# Its watermark is for each key, so a campaign must wait out any drift between the two readers.
DRIFT = timedelta(hours=2)


class Kept(DynamicSink, StatelessSinkPartition):
    def __init__(self) -> None:
        self.items: list[Any] = []

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "Kept":
        return self

    def write_batch(self, items: list[Any]) -> None:
        self.items += items


def clock(wait: timedelta) -> win.EventClock:
    """It does not move with the system's, which would make a replay's results depend on speed."""
    return win.EventClock(lambda ms: ZERO + ms * MILLISECOND, wait, lambda: ZERO, lambda _: None)


def views(lines: Any, settings: Settings) -> tuple[Any, Any]:
    campaign_of, (size, slide) = settings.campaigns(), FIXED[settings.job]

    def parse(batch: list[str]) -> list[tuple[str, int]]:
        events = (event for event in map(json.loads, batch) if event["event_type"] == "view")
        return [(campaign_of[event["ad_id"]], event["event_time"]) for event in events]

    def as_window(key: str, number: int, count: int) -> tuple[str, int, int, int]:
        return key, number * slide, number * slide + size, count

    windower = win.SlidingWindower(size * MILLISECOND, slide * MILLISECOND, ZERO)
    times = op.flat_map_batch("parse", lines, parse)
    counting = int, lambda count, _: count + 1, int.__add__
    counts = win.fold_window("count", times, clock(DRIFT), windower, *counting, ordered=False)
    return counts.down, as_window


def sessions(lines: Any, settings: Settings) -> tuple[Any, Any]:
    def parse(batch: list[str]) -> list[tuple[str, int]]:
        return list(map(itemgetter("user_id", "event_time"), map(json.loads, batch)))

    def as_window(key: str, number: int, times: tuple[int, ...]) -> tuple[str, int, int, int]:
        return key, min(times), max(times) + GAP, len(times)

    times = op.flat_map_batch("parse", lines, parse)
    timing = clock(DELAY * MILLISECOND), win.SessionWindower(GAP * MILLISECOND)
    listing = tuple, lambda times, time: (*times, time), tuple.__add__
    return win.fold_window("list", times, *timing, *listing, ordered=False).down, as_window


def work(settings: Settings, addresses: list[str], index: int) -> tuple[float, Digest]:
    gc.disable()  # The collector would rescan all the open windows, and find nothing.
    flow, sink = Dataflow("windows"), Kept()
    lines = op.input("read", flow, Lanes(settings.files))
    closed, as_window = (views if settings.job in FIXED else sessions)(lines, settings)
    op.output("keep", closed, sink)
    start = time.perf_counter()
    cluster_main(flow, addresses, index, epoch_interval=EPOCH)
    seconds = time.perf_counter() - start
    return seconds, closed_digest((as_window(key, *result) for key, result in sink.items), settings)


def main() -> None:
    worker = partial(work, Settings.from_command_line(), free_loopback_addresses())
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        seconds, digests = zip(*pool.map(worker, range(WORKERS), chunksize=1), strict=True)
    report(max(seconds), combine(digests))


if __name__ == "__main__":
    main()
