import threading

import psutil
import pytest
from hypothesis import HealthCheck, settings

from dstreams import SparkContext

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def sc():
    """Two worker processes."""
    with SparkContext("local[2]") as context:
        yield context


@pytest.fixture
def inline():
    """Tasks in this process: quick to start, for tests of logic alone."""
    with SparkContext("inline") as context:
        yield context


@pytest.fixture(autouse=True)
def nothing_is_left_running():
    yield
    if context := SparkContext._active:
        context.stop()
    for thread in threading.enumerate():
        if thread.name.startswith("dstreams"):
            thread.join(5)
            assert not thread.is_alive(), thread.name
    assert psutil.Process().children() == []
