"""Peak memory over a folder that is full already, with a short and a long backlog."""

import random
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness.cases import DRAIN, Case, Result, Row, Setup
from benchmarks.harness.inputs import FILES
from benchmarks.harness.process import Trial
from benchmarks.jobs.protocol import Digest, Settings, digest_of

BACKLOG_USERS = 100_000
SAMPLING_SECONDS = 0.05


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


def totals(settings: Settings) -> Counter[str]:
    found: Counter[str] = Counter()
    for user, _, amount in purchases(settings.per_file):
        found[user] += amount * settings.copies
    return found


def expected(settings: Settings) -> Digest:
    return digest_of(totals(settings).items())


def peak_memory(trial: Trial) -> list[Result]:
    with trial.start(grand_total=totals(Settings(**trial.settings)).total()) as job:
        peak = 0
        while not job.ends_within(SAMPLING_SECONDS):
            peak = max(peak, job.memory_bytes())
        return [job.results()[0] | {"memory": peak}]


def rows(setup: Setup) -> Iterator[Row]:
    per_file = setup.scaled(5_000_000 // FILES)

    def case(files: int, options: tuple[str, ...]) -> Case:
        input = setup.input(f"backlog-{per_file}-{files}", partial(write_backlog, per_file, files))
        job = Case(
            Path(__file__).with_name("job.py"), input, expected, options=options, watch=peak_memory
        )
        job = job.but(label=f"a backlog of {per_file * files:,}", figure="memory", unit="MB")
        return job.given(per_file=per_file, copies=files)

    for mode, options in (("live", ()), ("in a drain", DRAIN)):
        long, short = case(10 * FILES, options), case(FILES, options)
        yield Row(f"Peak memory with {long.label}, {mode}", long, short, 1 / 1.2)
