import random
from collections.abc import Iterator

from benchmarks.harness.inputs import names, zipf
from benchmarks.harness.running_totals import script_rows


def lines(rng: random.Random) -> Iterator[str]:
    spelled = [rng.choice([name, name.title()]) for name in names(rng, 30_000)]
    words = zipf(rng, [f"#{w}" if rng.random() < 0.15 else w for w in [*spelled, "café", "über"]])
    while True:
        yield f"user{rng.randrange(10**5)}\t{' '.join(words(k=rng.randint(4, 18)))}"


rows = script_rows("Hashtags", __file__, lines)
