import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count

from benchmarks.harness.inputs import names, zipf
from benchmarks.harness.running_totals import script_rows

START = datetime(2027, 1, 4)


def lines(rng: random.Random) -> Iterator[str]:
    services, words = names(rng, 30), zipf(rng, names(rng, 2_000))
    for number in count():
        time = (START + timedelta(milliseconds=3 * number)).isoformat(" ", "milliseconds")
        level = rng.choice(["INFO"] * 6 + ["DEBUG", "WARN", "WARN", "ERROR"])
        yield f"{time} {level} [{rng.choice(services)}] {' '.join(words(k=rng.randint(3, 12)))}"


rows = script_rows("Log problems", __file__, lines)
