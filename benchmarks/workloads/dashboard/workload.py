"""What the dashboard costs a job that runs flat out, while a page is open on it."""

import json
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from benchmarks.harness.cases import DRAIN, Result, Row, Setup
from benchmarks.harness.process import Trial
from benchmarks.harness.running_totals import resized
from benchmarks.workloads.ads import workload as ads
from benchmarks.workloads.small_batch import workload as small_batch
from benchmarks.workloads.wordcount import workload as wordcount

POLL_SECONDS = 1
WITH_DASHBOARD = (*DRAIN, "--conf", "dstreams.ui.port=0")


def request_page(connection: HTTPConnection, latest: int) -> int:
    """Make the page's requests, for the news and then the latest batch, and return its number."""

    def get(path: str) -> bytes:
        connection.request("GET", f"/api/{path}")
        return connection.getresponse().read()

    # The job closes the connection when it ends.
    with suppress(OSError, HTTPException):
        if batches := json.loads(get(f"job/after/{latest}"))["batches"]:
            latest = batches[-1]["number"]
            get(f"batches/{latest}")
    return latest


def watch(trial: Trial) -> list[Result]:
    with trial.start() as job:
        connection, latest, memory = None, 0, job.memory_bytes(with_children=False)
        while trial.case.options == WITH_DASHBOARD and not connection:
            if (line := job.next_line()[1]).startswith("Dashboard: "):
                address = HTTPConnection(line.partition("//")[2].strip())
                connection = trial.servers.enter_context(closing(address))
        while not job.ends_within(POLL_SECONDS):
            memory = max(memory, job.memory_bytes(with_children=False))
            latest = connection and request_page(connection, latest)
        return [job.results()[0] | {"memory": memory}]


def rows(setup: Setup) -> Iterator[Row]:
    # Long enough for several polls.
    for title, case in {
        "Word count": resized(wordcount.script(setup), 4, 3, 12),
        "Ads": resized(ads.script(setup), 4, 3, 12),
        "Small batch": small_batch.script(setup, 1000),
    }.items():
        batches = case.settings["timed_batches"]
        for name, figure, amount, unit in (
            ("time", "seconds", batches, "ms a batch"),
            ("the driver's CPU time", "driver_cpu", batches, "ms a batch"),
            ("the driver's CPU time at the start", "driver_cpu_before", 1, "s"),
            ("the driver's memory", "memory", 1, "MB"),
        ):
            off = case.but(figure=figure, amount=amount, unit=unit, watch=watch)
            on = off.but(options=WITH_DASHBOARD)
            yield Row(f"{title} with the dashboard: {name}", on, off.but(label="without it"))
