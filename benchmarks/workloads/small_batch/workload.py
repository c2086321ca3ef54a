"""Batches of 100 records, through `reduceByKey` and `updateStateByKey`."""

from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.harness import inputs
from benchmarks.harness.cases import DRAIN, Case, Row, Setup
from benchmarks.jobs.protocol import Digest, Settings, digest_of

RECORDS = 100
WARM_UP_BATCHES = 30


def expected(settings: Settings) -> Digest:
    return digest_of(Counter(Path(settings.input).read_text().split()).items())


def script(setup: Setup, timed: int) -> Case:
    batches = WARM_UP_BATCHES + timed
    keys = setup.input(
        f"small-{batches}.txt", partial(inputs.write_keys, RECORDS, batches, RECORDS)
    )
    settings = {"warm_up_batches": WARM_UP_BATCHES, "timed_batches": timed}
    path = Path(__file__).with_name("script.py")
    return Case(path, keys, expected, settings, timed, "ms a batch", options=DRAIN)


def rows(setup: Setup) -> list[Row]:
    # Fifty batches would be over too soon to time dstreams closely.
    return [
        Row("Small batch", script(setup, 400), script(setup, 50).on("spark"), 40, is_quick=True)
    ]
