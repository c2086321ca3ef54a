import logging

import pytest


@pytest.fixture
def warnings(caplog):
    """A function that gives what dstreams has logged so far."""
    caplog.set_level(logging.WARNING, "dstreams")
    return lambda: [record.getMessage() for record in caplog.records]
