"""Generated inputs for the jobs of jobs/styles.py, and what those jobs must compute."""

import json
import random
import string
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import accumulate, chain, count, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import expected
import styles
from inputs import FILES, Input
from protocol import Digest, Settings, digest_of, flatten

_START = datetime(2027, 1, 4)


def zipf(rng: random.Random, values: list[str]) -> Callable[..., list[str]]:
    weights = list(accumulate(1 / rank for rank in range(1, len(values) + 1)))
    return partial(rng.choices, values, cum_weights=weights)


def names(rng: random.Random, number: int) -> list[str]:
    letters = string.ascii_lowercase
    return ["".join(rng.choices(letters, k=rng.randint(3, 9))) for _ in range(number)]


def weblogs(rng: random.Random) -> Iterator[str]:
    folders = ["products", "blog", "static", "api/v1"]
    pages = zipf(rng, [f"/{rng.choice(folders)}/{name}" for name in names(rng, 5_000)])
    agents = ["Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0", "curl/8.5.0"]
    for number in count():
        time = f"{_START + timedelta(milliseconds=number):%d/%b/%Y:%H:%M:%S} +0000"
        path = pages()[0] + (f"?page={rng.randrange(20)}" if rng.random() < 0.2 else "")
        status = rng.choice([200] * 16 + [301, 304, 404, 500])
        size = "-" if status == 304 else rng.randrange(100, 90_000)
        request = f'"GET {path} HTTP/1.1" {status} {size}'
        yield f'198.51.100.{rng.randrange(256)} - - [{time}] {request} "-" "{rng.choice(agents)}"'


def readings(rng: random.Random) -> Iterator[str]:
    for number in count():
        # Quarters add up exactly, so that engines which add in another order still agree.
        values = f"{rng.randrange(-80, 160) / 4},{rng.randrange(100)}"
        state = "fault" if rng.random() < 0.02 else "ok"
        yield f"{1_800_000_000_000 + number},sensor-{rng.randrange(2_000)},{values},{state}"


def orders(rng: random.Random) -> Iterator[str]:
    countries, categories, words = names(rng, 40), names(rng, 25), names(rng, 1_000)
    for number in count():
        address = {"city": rng.choice(words), "country": rng.choice(countries)}
        item = {
            "sku": f"sku-{rng.randrange(50_000)}",
            "category": rng.choice(categories),
            "price": rng.randrange(100, 20_000),
            "quantity": rng.randint(1, 5),
        }
        order = {
            "id": number,
            "status": rng.choice(["paid"] * 8 + ["open", "cancelled"]),
            "customer": {"id": rng.randrange(10**6), "address": address},
            "item": item,
            "tags": rng.choices(words, k=rng.randrange(3)),
        }
        yield json.dumps(order | ({"coupon": rng.choice(words)} if rng.random() < 0.1 else {}))


def hashtags(rng: random.Random) -> Iterator[str]:
    spelled = [rng.choice([name, name.title()]) for name in names(rng, 30_000)]
    words = zipf(rng, [f"#{w}" if rng.random() < 0.15 else w for w in [*spelled, "café", "über"]])
    while True:
        yield f"user{rng.randrange(10**5)}\t{' '.join(words(k=rng.randint(4, 18)))}"


def problems(rng: random.Random) -> Iterator[str]:
    services, words = names(rng, 30), zipf(rng, names(rng, 2_000))
    for number in count():
        time = (_START + timedelta(milliseconds=3 * number)).isoformat(" ", "milliseconds")
        level = rng.choice(["INFO"] * 6 + ["DEBUG", "WARN", "WARN", "ERROR"])
        yield f"{time} {level} [{rng.choice(services)}] {' '.join(words(k=rng.randint(3, 12)))}"


def payments(rng: random.Random) -> Iterator[str]:
    currencies = [*styles.CURRENCY_RATES, "usd", "eur"]
    while True:
        parties = f"{rng.randrange(10**7, 10**7 + 20_000)}|m{rng.randrange(500)}"
        amount = f"{rng.randrange(1, 500_000)}|{rng.choice(currencies)}"
        yield f"{rng.getrandbits(64):016x}|{parties}|{amount}"


LINES = {job.__name__: job for job in (weblogs, readings, orders, hashtags, problems, payments)}


def input_of(job: str, root: Path, lines_per_file: int) -> Input:
    def write(folder: Path) -> None:
        lines = LINES[job](random.Random(job))
        folder.mkdir()
        for number in range(FILES):
            text = "\n".join(islice(lines, lines_per_file)) + "\n"
            (folder / f"{number:03}.txt").write_text(text, encoding="utf-8")

    return Input(root / f"{job}-{lines_per_file}", write)


class Records:
    """The few operations that the jobs use, in plain Python."""

    def __init__(self, records: Iterable[Any]) -> None:
        self.records = records

    def map(self, function: Callable[[Any], Any]) -> "Records":
        return Records(map(function, self.records))

    def filter(self, function: Callable[[Any], Any]) -> "Records":
        return Records(filter(function, self.records))

    def flatMap(self, function: Callable[[Any], Any]) -> "Records":
        return Records(chain.from_iterable(map(function, self.records)))

    def mapValues(self, function: Callable[[Any], Any]) -> "Records":
        return self.map(lambda pair: (pair[0], function(pair[1])))

    def countByValue(self) -> "Records":
        return self.map(lambda record: (record, 1)).reduceByKey(lambda a, b: a + b)

    def reduceByKey(self, function: Callable[[Any, Any], Any]) -> "Records":
        totals: dict[Any, Any] = {}
        for key, value in self.records:
            totals[key] = function(totals[key], value) if key in totals else value
        return Records(totals.items())


def model(settings: Settings) -> Digest:
    lines = Records(line.removesuffix("\n") for line in expected.lines_of(settings))
    totals, _ = styles.JOBS[settings.job](lines, lambda value: SimpleNamespace(value=value))
    return digest_of(map(flatten, totals.records))
