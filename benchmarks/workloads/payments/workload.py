import random
from collections.abc import Iterator

from benchmarks.harness.running_totals import script_rows
from benchmarks.workloads.payments.script import CURRENCY_RATES


def lines(rng: random.Random) -> Iterator[str]:
    currencies = [*CURRENCY_RATES, "usd", "eur"]
    while True:
        parties = f"{rng.randrange(10**7, 10**7 + 20_000)}|m{rng.randrange(500)}"
        amount = f"{rng.randrange(1, 500_000)}|{rng.choice(currencies)}"
        yield f"{rng.getrandbits(64):016x}|{parties}|{amount}"


rows = script_rows("Payments", __file__, lines)
