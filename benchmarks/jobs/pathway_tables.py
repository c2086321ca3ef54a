"""Runs a job in Pathway, on static input with no persistence, timed on all input."""

import os
import time
from collections.abc import Callable
from typing import Any

import pathway as pw

from benchmarks.jobs.protocol import WORKERS, Settings, digest_of, report


def run_table(job: Callable[[Settings], pw.Table]) -> None:
    os.environ["PATHWAY_THREADS"] = str(WORKERS)
    settings = Settings.from_command_line()
    counts = job(settings)
    columns = counts.column_names()
    latest: dict[Any, dict[str, Any]] = {}

    def keep(key: Any, row: dict[str, Any], time: int, is_addition: bool) -> None:
        if is_addition:
            latest[key] = row

    pw.io.subscribe(counts, keep)
    start = time.perf_counter()
    pw.run(monitoring_level=pw.MonitoringLevel.NONE)
    seconds = time.perf_counter() - start
    report(
        seconds=seconds,
        digest=digest_of([row[name] for name in columns] for row in latest.values()),
    )
