"""Run dstreams beside its peers, check every result, and print the ratios."""

import json
import os
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

# Jobs run as scripts in environments of their own, so their folder is not a package.
sys.path.insert(1, str(Path(__file__).resolve().with_name("jobs")))

import expected
import results
from connectors import connector_workloads
from engines import DEFAULT_ENGINES, DSTREAMS, PEERS, Unavailable, python_of
from event_time import event_time_workloads
from live import unwind_on_signals
from protocol import WORKERS
from results import Outcome, Outcomes
from trial import BENCHMARKS, Failed, run_trial
from workloads import Comparison, all_workloads


def every_workload(root: Path, scale: float) -> dict[str, list[Comparison]]:
    groups = all_workloads, event_time_workloads, connector_workloads
    return {name: found for group in groups for name, found in group(root, scale).items()}


WORKLOADS = tuple(every_workload(Path(), 1))
ENGINES = (DSTREAMS, *PEERS)


def choices(text: str, known: Collection[str], option: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        if name not in known:
            raise typer.BadParameter(f"{name!r} is none of {', '.join(known)}", param_hint=option)
    return names


def share_cores() -> None:
    """Hold every job to the same cores, so that none gains from threads on a bigger machine."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:WORKERS])


def install(engines: list[str], outcomes: Outcomes, home: Path) -> dict[str, Path]:
    """The interpreter of each chosen engine that has a case and can run here."""
    pythons = {}
    for engine in engines:
        affected = [outcome for outcome in outcomes.values() if outcome.case.engine == engine]
        try:
            if affected:
                pythons[engine] = python_of(engine, home)
        except Unavailable as error:
            print(f"Skipping {engine}: {error}", flush=True)
            for outcome in affected:
                outcome.problem = str(error)
    return pythons


def load_into_page_cache(path: Path) -> None:
    """Otherwise the first engine to read an input may wait for the disk, and the next one not."""
    for file in path.iterdir() if path.is_dir() else [path]:
        file.read_bytes()


def measure(outcome: Outcome, python: Path, home: Path, timeout: float, progress: str) -> None:
    case = outcome.case
    case.input.prepare()
    right_digest = expected.cached(case.model, case.settings, home / "inputs" / "expected")
    print(f"{progress} {case.name} ... ", end="", flush=True)
    start = time.monotonic()
    load_into_page_cache(case.input.path)
    try:
        seconds, digest = run_trial(case, python, home, timeout)
    except Failed as error:
        outcome.problem = str(error)
    else:
        outcome.seconds.append(seconds)
        if digest != right_digest:
            outcome.wrong = True
            outcome.problem = f"wrong result: digest {digest}, expected {right_digest}"
    said = outcome.problem or results.figure(case, outcome.seconds[-1])
    print(f"{said} [{time.monotonic() - start:.0f} s]", flush=True)


def main(
    home: Annotated[
        Path, typer.Option(help="Where inputs, environments, logs and results are kept.")
    ] = BENCHMARKS.parent / ".bench",
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each job.")] = 3,
    only: Annotated[str, typer.Option(help="Workloads, with commas.")] = ",".join(WORKLOADS),
    engines: Annotated[
        str, typer.Option(help=f"Any of {', '.join(ENGINES)}, with commas.")
    ] = ",".join(DEFAULT_ENGINES),
    scale: Annotated[
        float, typer.Option(min=0.001, help="Size of files and state. Targets are for 1.")
    ] = 1.0,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds that one job may take.")] = 900,
) -> None:
    """Run dstreams beside its peers, check every result, and print the ratios.

    Exits with 1 if any result is wrong or a dstreams job fails.
    A missed target or a peer that cannot run is only reported.
    """
    home = home.resolve()
    chosen = choices(engines, ENGINES, "--engines")
    workloads = every_workload(home / "inputs", scale)
    comparisons = [
        comparison
        for name in choices(only, WORKLOADS, "--only")
        for comparison in workloads[name]
        if comparison.target or comparison.baseline.engine in chosen
    ]
    outcomes = {case.name: Outcome(case) for c in comparisons for case in (c.subject, c.baseline)}
    home.mkdir(parents=True, exist_ok=True)
    pythons = install(chosen, outcomes, home)
    share_cores()
    for repeat in range(1, repeats + 1):
        due = [o for o in outcomes.values() if o.case.engine in pythons and not o.problem]
        for number, outcome in enumerate(due, 1):
            progress = f"[repeat {repeat}/{repeats}, job {number}/{len(due)}]"
            measure(outcome, pythons[outcome.case.engine], home, timeout, progress)

    record = {"repeats": repeats, "scale": scale, **results.as_json(comparisons, outcomes)}
    (home / "results.json").write_text(json.dumps(record, indent=2) + "\n")
    print(f"\nMedians of {repeats} at scale {scale:g}; {results.machine()}.\n")
    print(results.markdown(comparisons, outcomes))
    print(f"\nEvery timing is in {home / 'results.json'}")
    if any(o.wrong or (o.problem and o.case.engine == DSTREAMS) for o in outcomes.values()):
        raise typer.Exit(1)


if __name__ == "__main__":
    unwind_on_signals()
    typer.run(main)
