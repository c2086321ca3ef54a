"""Each database sink, and the Redis source, beside its client's own bulk path."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.harness.cases import Case, Row, Setup

BATCHES = 3
SQL_MODES = ("append", "upsert", "increment")
# The records in a batch, and the modes.
STORES = {
    "SQLite": (100_000, SQL_MODES),
    "PostgreSQL": (100_000, SQL_MODES),
    "Redis": (20_000, ("set", "hash", "increment", "stream", "source")),
    "HBase": (20_000, ("put",)),
}


def rows(setup: Setup) -> Iterator[Row]:
    for store, (usual_size, modes) in STORES.items():
        sizes = dict.fromkeys([setup.scaled(usual_size), 1000])
        for size, mode, kind in product(sizes, modes, ("rows", "frames")):
            script = Path(__file__).with_name("source.py" if mode == "source" else "sink.py")
            ours = Case(script, amount=size * BATCHES, unit="records")
            ours = ours.given(store=store, mode=mode, kind=kind, size=size, timed_batches=BATCHES)
            client = ours.but(figure="client", label="the client")
            yield Row(f"{store}, {mode}, {kind}, batches of {size:,}", ours, client, 0.7)
