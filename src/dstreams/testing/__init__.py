"""Test a streaming job batch by batch, with no real clock and no worker process."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dstreams.testing.contracts import check_sink, check_source
    from dstreams.testing.jobs import Job
    from dstreams.testing.launches import Launch
    from dstreams.testing.queries import QueryJob
    from dstreams.testing.steps import STEPS, Crash

__all__ = ["STEPS", "Crash", "Job", "Launch", "QueryJob", "check_sink", "check_source"]

# Imported on first use, since every run of pytest loads the plugin in this package.
_HOMES = {
    "STEPS": "steps",
    "Crash": "steps",
    "Job": "jobs",
    "Launch": "launches",
    "QueryJob": "queries",
    "check_sink": "contracts",
    "check_source": "contracts",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dstreams.testing' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dstreams.testing.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
