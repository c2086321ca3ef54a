"""The command line: choose rows, measure them, and print the table."""

import importlib
import json
import os
import signal
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.harness import report
from benchmarks.harness.cases import Row, Setup
from benchmarks.harness.engines import DSTREAMS, PEERS, REPOSITORY
from benchmarks.harness.runner import Runner
from benchmarks.jobs.protocol import WORKERS

WORKLOADS = sorted(p.parent.name for p in REPOSITORY.glob("benchmarks/workloads/*/workload.py"))
ENGINES = [DSTREAMS, *PEERS]
AGAINST_SCALE = 0.25


def choices(text: str, known: Collection[str], option: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        if name not in known:
            raise typer.BadParameter(f"{name!r} is none of {', '.join(known)}", param_hint=option)
    return names


def with_engines(rows: list[Row], engines: list[str]) -> list[Row]:
    """Without the other peers. A case that is left with none gets one row of its own."""
    kept = [row for row in rows if not row.theirs or row.theirs.engine in engines]
    for row in rows:
        if all(row.ours != other.ours for other in kept):
            kept.append(Row(row.title, row.ours))
    return kept


def main(
    long: Annotated[bool, typer.Option("--long", help="Every row. It takes hours.")] = False,
    only: Annotated[str, typer.Option(help=f"All rows of some of {', '.join(WORKLOADS)}.")] = "",
    matching: Annotated[str, typer.Option(help="Only rows whose titles hold this.")] = "",
    against: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="A Python with another dstreams to compare."
        ),
    ] = None,
    engines: Annotated[str, typer.Option(help="Engines, with commas.")] = ",".join(ENGINES),
    scale: Annotated[
        float | None,
        typer.Option(
            min=0.001, help=f"Size of input and state: 1, or {AGAINST_SCALE} with --against."
        ),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each job.")] = 3,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds that one job may take.")] = 1800,
    home: Annotated[
        Path, typer.Option(help="Where inputs, environments, logs and results are kept.")
    ] = REPOSITORY / ".bench",
) -> None:
    """Run dstreams beside its peers, check every result, and print the headline table.

    Exits with 1 if any result is wrong or a dstreams job fails.
    A missed target or a peer that cannot run is only reported.
    """
    setup = Setup(home.resolve(), scale or (AGAINST_SCALE if against else 1))
    chosen = [DSTREAMS, *choices(engines, ENGINES, "--engines")]
    workloads = {}
    for name in choices(only, WORKLOADS, "--only") if only else WORKLOADS:
        rows = importlib.import_module(f"benchmarks.workloads.{name}.workload").rows(setup)
        rows = [row for row in rows if matching.lower() in row.title.lower()]
        if not (long or only or matching):
            rows = [row for row in rows if (row.is_quick if against else row.is_headline)]
        if against:
            # Not resolved, since a virtual environment's Python is a link to the system's.
            other = against.absolute()
            rows = [Row(r.title, r.ours, r.ours.but(python=other)) for r in with_engines(rows, [])]
        workloads[name] = with_engines(rows, chosen)
    rows = [row for found in workloads.values() for row in found]
    if not rows:
        raise typer.BadParameter(f"no title holds {matching!r}", param_hint="--matching")

    # On the same cores, no engine gains from threads on a bigger machine.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:WORKERS])
    runner = Runner(setup.home, repeats, timeout)
    for name, found in workloads.items():
        runner.measure(name, found)

    results = setup.home / "results.json"
    results.write_text(json.dumps(report.as_json(rows, runner.outcomes), indent=2) + "\n")
    print(f"\nMedians of {repeats} at scale {setup.scale:g}; {report.machine()}.\n")
    print((report.changes if against else report.speed_ups)(rows, runner.outcomes))
    print(f"\nEvery timing is in {results}")
    if any(outcome.is_fault for outcome in runner.outcomes.values()):
        raise typer.Exit(1)


if __name__ == "__main__":
    # For the tests' servers.
    sys.path.append(str(REPOSITORY / "tests"))
    # Unwinding stops the running job, which signals to this process do not reach.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    typer.run(main)
