"""What each job must compute, worked out in plain Python with no engine."""

import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import visits
from protocol import WORKERS, Digest, Settings, digest_of

Model = Callable[[Settings], Digest]


def cached(model: Model, settings: Settings, folder: Path) -> Digest:
    """The model's digest, worked out once for each input and number of batches."""
    version = zlib.crc32(Path(__file__).read_bytes() + Path(visits.__file__).read_bytes())
    name = f"{model.__name__}-{Path(settings.input).stem}-{settings.batches}-{version:x}.json"
    path = folder / name
    if not path.exists():
        print(f"Working out the expected result of {model.__name__} in plain Python", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(model(settings)))
    return tuple(json.loads(path.read_text()))


def lines_of(settings: Settings) -> Iterator[str]:
    for path in settings.files:
        with path.open() as file:
            yield from file


def wordcount(settings: Settings) -> Digest:
    return digest_of(Counter(word for line in lines_of(settings) for word in line.split()).items())


def ads(settings: Settings) -> Digest:
    campaign_of = settings.campaigns()
    views = Counter(
        (campaign_of[event["ad_id"]], event["event_time"] // 10_000)
        for event in map(json.loads, lines_of(settings))
        if event["event_type"] == "view"
    )
    return digest_of((*key, count) for key, count in views.items())


def user_visits(settings: Settings) -> Digest:
    def outputs() -> Iterator[tuple[str, visits.Visit]]:
        visit_of: dict[str, visits.Visit] = {}
        for user, now in map(visits.user_and_time, lines_of(settings)):
            visit_of[user] = visits.extend(visit_of.get(user), now)
            yield user, visit_of[user]

    return visits.tally(outputs())


def big_state(settings: Settings) -> Digest:
    totals = list(range(settings.keys))
    with open(settings.input) as file:
        for line in islice(file, settings.batches * WORKERS):
            for key in line.split():
                totals[int(key[1:])] += 1
    return digest_of((f"k{number}", total) for number, total in enumerate(totals))


def small_batch(settings: Settings) -> Digest:
    return digest_of(Counter(Path(settings.input).read_text().split()).items())
