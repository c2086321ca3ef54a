"""The inputs that several workloads read, generated from fixed seeds."""

import json
import math
import random
import shutil
import string
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, cycle, islice
from pathlib import Path

from benchmarks.harness.cases import Input, Setup
from benchmarks.jobs.protocol import WORKERS

FILES = 20
LINES_PER_FILE = 200_000
WORD_LINES_PER_FILE = 100_000
WORDS_PER_LINE = 10
VOCABULARY = 100_000
USERS = 200_000
UPDATES_PER_BATCH = 10_000


def lines(setup: Setup, name: str, generate: Callable[[random.Random], Iterator[str]]) -> Input:
    """Files of the first lines of an endless generator."""
    per_file = setup.scaled(LINES_PER_FILE)

    def write(folder: Path) -> None:
        source = generate(random.Random(name))
        folder.mkdir()
        for number in range(FILES):
            text = "\n".join(islice(source, per_file)) + "\n"
            (folder / f"{number:03}.txt").write_text(text, encoding="utf-8")

    return setup.input(f"{name}-{per_file}", write)


def words(setup: Setup) -> Input:
    per_file = setup.scaled(WORD_LINES_PER_FILE)
    return setup.input(f"words-{per_file}", partial(write_words, per_file))


def events(setup: Setup) -> Input:
    per_file = setup.scaled(LINES_PER_FILE)
    return setup.input(f"events-{per_file}", partial(write_events, per_file))


def updates(setup: Setup, keys: int, batches: int) -> Input:
    """One line of keys for each partition of each batch."""
    write = partial(write_keys, keys, batches * WORKERS, UPDATES_PER_BATCH // WORKERS)
    return setup.input(f"updates-{keys}-{batches}.txt", write)


def batches_in_log_cycle(keys: int) -> int:
    """dstreams snapshots when its log is at most three times its state, so these hold one."""
    return max(100, math.ceil(3.5 * keys / UPDATES_PER_BATCH))


def converted(source: Input, suffix: str, convert: Callable[[Path, Path], object]) -> Input:
    """`convert` writes the records of one file to another."""

    def write(folder: Path) -> None:
        source.prepare()
        folder.mkdir()
        for path in sorted(source.path.iterdir()):
            convert(path, folder / f"{path.stem}.{suffix}")

    return Input(source.path.with_name(f"{source.path.name}-{suffix}"), write, source.path)


def events_as(setup: Setup, format: str) -> Input:
    def convert(source: Path, target: Path) -> None:
        import polars as pl

        getattr(pl.read_ndjson(source), f"write_{format}")(target)

    return converted(events(setup), format, convert)


def repeated(source: Input, files: int) -> Input:
    """Its files again and again, until there are this many."""

    def write(folder: Path) -> None:
        source.prepare()
        folder.mkdir()
        for number, path in enumerate(islice(cycle(sorted(source.path.iterdir())), files)):
            shutil.copyfile(path, folder / f"{number:03}{path.suffix}")

    return Input(source.path.with_name(f"{source.path.name}-{files}-files"), write)


def zipf(rng: random.Random, values: list[str]) -> Callable[..., list[str]]:
    weights = list(accumulate(1 / rank for rank in range(1, len(values) + 1)))
    return partial(rng.choices, values, cum_weights=weights)


def names(rng: random.Random, number: int) -> list[str]:
    letters = string.ascii_lowercase
    return ["".join(rng.choices(letters, k=rng.randint(3, 9))) for _ in range(number)]


def write_words(lines_per_file: int, folder: Path) -> None:
    """Lines of Zipf-distributed words."""
    rng = random.Random(1)
    distinct: dict[str, None] = {}
    while len(distinct) < VOCABULARY:
        distinct["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9)))] = None
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    draw_line = partial(rng.choices, list(distinct), cum_weights=weights, k=WORDS_PER_LINE)
    folder.mkdir()
    for number in range(FILES):
        with (folder / f"{number:03}.txt").open("w") as file:
            file.writelines(" ".join(draw_line()) + "\n" for _ in range(lines_per_file))


def write_events(events_per_file: int, folder: Path) -> None:
    """Ad events, one a millisecond, shaped as in the Yahoo streaming benchmark, and ads.json.

    Like the partitions of a topic keyed by user, the files alternate between one lane for each
    worker. An engine that reads the lanes side by side still sees a user's events in order.
    """
    rng = random.Random(2)

    def ids(count: int) -> list[str]:
        return [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(count)]

    campaign_of = {ad: campaign for campaign in ids(100) for ad in ids(10)}
    folder.with_name("ads.json").write_text(json.dumps(campaign_of))
    ads, users = list(campaign_of), ids(USERS)
    encode = json.JSONEncoder(separators=(",", ":")).encode
    folder.mkdir()
    for number in range(FILES):
        turn, lane = divmod(number, WORKERS)
        users_of_lane = users[lane::WORKERS]
        start = 1_700_000_000_000 + turn * WORKERS * events_per_file + lane
        with (folder / f"{number:03}.json").open("w") as file:
            for row in range(events_per_file):
                event = {
                    "user_id": rng.choice(users_of_lane),
                    "page_id": rng.choice(users),
                    "ad_id": rng.choice(ads),
                    "ad_type": "banner",
                    "event_type": rng.choice(("view", "click", "purchase")),
                    "event_time": start + row * WORKERS,
                    "ip_address": "192.0.2.1",
                }
                file.write(encode(event) + "\n")


def write_keys(keys: int, lines: int, keys_per_line: int, path: Path) -> None:
    """Lines of keys drawn evenly from k0, k1 and so on."""
    rng = random.Random(3)
    with path.open("w") as file:
        for _ in range(lines):
            numbers = rng.choices(range(keys), k=keys_per_line)
            file.write(" ".join([f"k{number}" for number in numbers]) + "\n")
