"""The benchmark inputs, generated from fixed seeds when first needed."""

import json
import random
import shutil
import string
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

from protocol import WORKERS

FILES = 20
WORDS_PER_LINE = 10
VOCABULARY = 100_000
USERS = 200_000
UPDATES_PER_BATCH = 10_000
SMALL_BATCH_RECORDS = 100


@dataclass(frozen=True)
class Input:
    path: Path
    write: Callable[[Path], None]

    def prepare(self) -> None:
        if self.path.exists():
            return
        print(f"Generating {self.path}", flush=True)
        # Renamed into place, so that an interrupted run leaves no short input behind.
        unfinished = self.path.with_name(self.path.name + ".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.write(unfinished)
        unfinished.rename(self.path)


def words(root: Path, lines_per_file: int) -> Input:
    return Input(root / f"words-{lines_per_file}", partial(write_words, lines_per_file))


def events(root: Path, events_per_file: int) -> Input:
    return Input(root / f"events-{events_per_file}", partial(write_events, events_per_file))


def updates(root: Path, keys: int, batches: int) -> Input:
    """One line of keys for each partition of each batch."""
    write = partial(write_keys, keys, batches * WORKERS, UPDATES_PER_BATCH // WORKERS)
    return Input(root / f"updates-{keys}-{batches}.txt", write)


def small_batches(root: Path, batches: int) -> Input:
    """One line of keys for each batch."""
    write = partial(write_keys, SMALL_BATCH_RECORDS, batches, SMALL_BATCH_RECORDS)
    return Input(root / f"small-batches-{batches}.txt", write)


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
