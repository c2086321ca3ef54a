"""Many open windows, of which each batch changes, opens and closes a few."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from benchmarks.harness import inputs
from benchmarks.harness.cases import Case, Row, Setup
from benchmarks.jobs.protocol import Digest, Settings, digest_of

WARM_UP_BATCHES = 30
# Each batch opens and closes this many.
TURNOVER = 1000


def batches_of(settings: Settings) -> list[list[int]]:
    """Each number is a record's key, and also its time. The first batch opens every window."""
    batches = [list(range(settings.keys))]
    with open(settings.input) as file:
        for closed in range(TURNOVER, settings.batches * TURNOVER, TURNOVER):
            drawn = [closed + int(key[1:]) for key in (next(file) + next(file)).split()]
            newest = closed + settings.keys
            batches.append([*drawn[TURNOVER:], *range(newest - TURNOVER, newest)])
    return batches


def expected(settings: Settings) -> Digest:
    return digest_of(Counter(chain(*batches_of(settings))).items())


def case(setup: Setup, kind: str, keys: int) -> Case:
    timed = inputs.batches_in_log_cycle(keys)
    settings = {
        "kind": kind,
        "keys": keys,
        "warm_up_batches": WARM_UP_BATCHES,
        "timed_batches": timed,
    }
    script, updates = (
        Path(__file__).with_name("frames.py"),
        inputs.updates(setup, keys, WARM_UP_BATCHES + timed),
    )
    return Case(script, updates, expected, settings, timed, "ms a batch", label=f"{keys:,} windows")


def rows(setup: Setup) -> Iterator[Row]:
    keys = setup.scaled(100_000)
    for kind in ("tumbling", "session"):
        many, few = case(setup, kind, 10 * keys), case(setup, kind, keys)
        yield Row(f"{10 * keys:,} open {kind} windows", many, few, 0.5)
