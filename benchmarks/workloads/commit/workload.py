"""The median batch of a `mapWithState` that changes every key, with each kind of checkpoint."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness.cases import Case, Row, Setup
from benchmarks.jobs.protocol import Digest, Settings


def expected(settings: Settings) -> Digest:
    """The sum of the totals."""
    return (settings.keys * settings.batches,)


def rows(setup: Setup) -> Iterator[Row]:
    job = Case(Path(__file__).with_name("job.py"), expected=expected, unit="ms a batch")
    for keys in (100, setup.scaled(100_000)):
        folder = job.given(keys=keys, timed_batches=60, store="folder").but(label="a local folder")
        yield Row(
            f"Checkpoint on S3, {keys:,} keys", folder.given(store="s3").but(label="S3"), folder
        )
