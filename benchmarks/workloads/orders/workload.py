import json
import random
from collections.abc import Iterator
from itertools import count

from benchmarks.harness.inputs import names
from benchmarks.harness.running_totals import script_rows


def lines(rng: random.Random) -> Iterator[str]:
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


rows = script_rows("Nested JSON orders", __file__, lines)
