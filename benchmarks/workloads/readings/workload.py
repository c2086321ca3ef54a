import random
from collections.abc import Iterator
from itertools import count

from benchmarks.harness.running_totals import script_rows


def lines(rng: random.Random) -> Iterator[str]:
    for number in count():
        # Quarters add up exactly, so that engines which add in another order still agree.
        values = f"{rng.randrange(-80, 160) / 4},{rng.randrange(100)}"
        state = "fault" if rng.random() < 0.02 else "ok"
        yield f"{1_800_000_000_000 + number},sensor-{rng.randrange(2_000)},{values},{state}"


rows = script_rows("CSV readings", __file__, lines)
