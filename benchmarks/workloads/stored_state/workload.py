"""Reading the keys of a checkpoint, with the commands and with `StoredState`."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness.cases import Case, Row, Setup

READS = {
    "get user-7": "s",
    "export all.jsonl": "s",
    "export all.parquet": "s",
    "first look-up": "s",
    "later look-ups": "ms",
}


def rows(setup: Setup) -> Iterator[Row]:
    job = Case(Path(__file__).with_name("job.py")).given(keys=setup.scaled(1_000_000))
    for values in ("integers", "dataclasses"):
        for read, unit in READS.items():
            yield Row(
                f"Stored {values}, {read}", job.given(values=values).but(figure=read, unit=unit)
            )
