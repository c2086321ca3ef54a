"""The pytest fixture. Every run of pytest loads this, so it imports nothing until it is used."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from dstreams.testing.jobs import Job


@pytest.fixture
def stream_job() -> Iterator[Callable[..., "Job"]]:
    """Takes the arguments of `dstreams.testing.Job`. A job ends with the test, or at the next."""
    from dstreams.testing.jobs import Job

    jobs: list[Job] = []

    def start(*arguments: Any, **options: Any) -> Job:
        if jobs:
            jobs[-1].stop()
        jobs.append(Job(*arguments, **options))
        return jobs[-1]

    yield start
    for job in reversed(jobs):
        job.close()
