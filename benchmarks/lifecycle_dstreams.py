"""The cost of losing a worker, and memory under a backlog. Only dstreams runs these."""

import json
import math
import random
import time
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import expected
import inputs
from live import Launcher
from protocol import Digest, Settings, digest_of
from trial import Failed

TIMEOUT = 900
# Two cycles of the log, in each of which a key changes about 2.2 times, and some to spare.
UPDATES_PER_KEY = 5.5
SPARE_BATCHES = 30
BACKLOG_USERS = 100_000
SAMPLING_SECONDS = 0.05


def check(digest: list[int], right: Digest) -> None:
    if tuple(digest) != right:
        raise Failed(f"wrong result: digest {digest}, expected {right}")


def kill_workers(launcher: Launcher, keys: int) -> dict[str, Any]:
    """What jobs/killed_worker.py reports."""
    root = launcher.home / "inputs"
    batches = math.ceil(UPDATES_PER_KEY * keys / inputs.UPDATES_PER_BATCH) + SPARE_BATCHES
    updates = inputs.updates(root, keys, batches)
    updates.prepare()
    settings = Settings("killed worker", str(updates.path), timed_batches=batches - 1, keys=keys)
    right = expected.cached(expected.big_state, settings, root / "expected")
    argument = json.dumps(asdict(settings))
    with (
        launcher.folder() as folder,
        launcher.running("killed-worker", folder, "killed_worker.py", argument) as job,
    ):
        result = job.next_result(TIMEOUT)
    check(result["digest"], right)
    if not (result["batches"].get("typical") and result["batches"].get("worst")):
        raise Failed(f"the log did not go through two cycles in {batches} batches")
    return result


def purchases(count: int) -> list[tuple[str, int, int]]:
    """A user, an item and an amount."""
    rng = random.Random(4)
    return [
        (f"user{rng.randrange(BACKLOG_USERS)}", rng.randrange(1000), rng.randint(1, 999))
        for _ in range(count)
    ]


def write_backlog(per_file: int, files: int, folder: Path) -> None:
    """The same purchases in each file, rotated, so that a longer backlog has no more state."""
    lines = [f"{user},/items/{item},{amount}\n" for user, item, amount in purchases(per_file)]
    folder.mkdir()
    for number in range(files):
        (folder / f"{number:04}.csv").write_text("".join(lines[number:] + lines[:number]))


def peak_memory(launcher: Launcher, per_file: int, files: int, drain: bool) -> int:
    path = launcher.home / "inputs" / f"backlog-{per_file}-{files}"
    inputs.Input(path, partial(write_backlog, per_file, files)).prepare()
    totals: Counter[str] = Counter()
    for user, _, amount in purchases(per_file):
        totals[user] += amount * files
    with (
        launcher.folder() as folder,
        launcher.running("backlog", folder, "backlog.py", path, totals.total(), drain=drain) as job,
    ):
        peak = 0
        while job.is_running and time.perf_counter() < job.launched_at + TIMEOUT:
            peak = max(peak, job.memory_bytes())
            time.sleep(SAMPLING_SECONDS)
        check(job.next_result(timeout=1)["digest"], digest_of(totals.items()))
    return peak
