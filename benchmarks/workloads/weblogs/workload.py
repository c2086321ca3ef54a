import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count

from benchmarks.harness.inputs import names, zipf
from benchmarks.harness.running_totals import script_rows

START = datetime(2027, 1, 4)


def lines(rng: random.Random) -> Iterator[str]:
    folders = ["products", "blog", "static", "api/v1"]
    pages = zipf(rng, [f"/{rng.choice(folders)}/{name}" for name in names(rng, 5_000)])
    agents = ["Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0", "curl/8.5.0"]
    for number in count():
        time = f"{START + timedelta(milliseconds=number):%d/%b/%Y:%H:%M:%S} +0000"
        path = pages()[0] + (f"?page={rng.randrange(20)}" if rng.random() < 0.2 else "")
        status = rng.choice([200] * 16 + [301, 304, 404, 500])
        size = "-" if status == 304 else rng.randrange(100, 90_000)
        request = f'"GET {path} HTTP/1.1" {status} {size}'
        yield f'198.51.100.{rng.randrange(256)} - - [{time}] {request} "-" "{rng.choice(agents)}"'


rows = script_rows("Web logs", __file__, lines)
