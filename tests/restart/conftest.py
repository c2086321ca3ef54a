import os

import pytest


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Only a power cut could tell. Drivers and workers in other processes still sync."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
