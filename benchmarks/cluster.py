"""Run dstreams' benchmark jobs on Ray and on local processes, on the same cores."""

import contextlib
import os
import statistics
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

sys.path.insert(1, str(Path(__file__).resolve().with_name("jobs")))
# For the sandbox that keeps Ray on loopback.
sys.path.insert(2, str(Path(__file__).resolve().parents[1] / "tests"))

import results
from engines import DSTREAMS
from event_time import event_time_workloads
from protocol import MASTER, WORKERS
from results import Outcome
from run import choices, measure, share_cores
from support import ray_sandbox
from support.ray_nodes import Cluster
from trial import BENCHMARKS
from workloads import RUN, Case, all_workloads

TARGET = 0.8


def cases_by_workload(root: Path, scale: float) -> dict[str, list[Case]]:
    workloads = all_workloads(root, scale) | event_time_workloads(root, scale)
    # That one is about another master.
    del workloads["inline"]
    return {
        name: [c.subject for c in comparisons if c.subject.engine == DSTREAMS]
        for name, comparisons in workloads.items()
    }


WORKLOADS = tuple(cases_by_workload(Path(), 1))


def on(master: str, case: Case) -> Outcome:
    launcher = (*(case.launcher or RUN), "--master", master)
    return Outcome(replace(case, label=f"{case.label} on {master}", launcher=launcher))


def main(
    home: Annotated[Path, typer.Option(help="Where inputs and logs are kept.")] = BENCHMARKS.parent
    / ".bench",
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each job.")] = 3,
    only: Annotated[str, typer.Option(help="Workloads, with commas.")] = ",".join(WORKLOADS),
    matching: Annotated[str, typer.Option(help="Only jobs whose names hold this.")] = "",
    apart: Annotated[
        bool, typer.Option("--apart", help="Give each worker a node and a disk of its own.")
    ] = False,
    scale: Annotated[float, typer.Option(min=0.001, help="Size of files and state.")] = 1.0,
) -> None:
    """Run dstreams' benchmark jobs on Ray and on local processes, and print the ratios."""
    ray_sandbox.enter()
    home = home.resolve()
    home.mkdir(parents=True, exist_ok=True)
    workloads = cases_by_workload(home / "inputs", scale)
    chosen = (case for name in choices(only, WORKLOADS, "--only") for case in workloads[name])
    cases = {case.name: case for case in chosen if matching in case.name}
    pairs = {name: (on(MASTER, c), on(f"ray[{WORKERS}]", c)) for name, c in cases.items()}
    share_cores()
    os.environ["TMPDIR"] = str(ray_sandbox.root() / "local")
    for repeat in range(1, repeats + 1):
        for side in range(2):
            # Ray is not running while the local backend is timed.
            with Cluster(0 if apart else WORKERS) if side else contextlib.nullcontext() as cluster:
                for _ in range(WORKERS if cluster and apart else 0):
                    cluster.add().wait_until_up()
                for pair in pairs.values():
                    measure(pair[side], Path(sys.executable), home, 900, f"[{repeat}/{repeats}]")
    if problems := [
        outcome.problem for pair in pairs.values() for outcome in pair if outcome.problem
    ]:
        sys.exit("\n".join(problems))
    rows = []
    for name, (local, ray) in pairs.items():
        ratio = statistics.median(local.seconds) / statistics.median(ray.seconds)
        verdict = "" if ratio >= TARGET else f" (under {TARGET:.0%})"
        rows.append([name, results.cell(local), results.cell(ray), f"{ratio:.0%}{verdict}"])
    print(f"\nMedians of {repeats} at scale {scale:g}; {results.machine()}.\n")
    print(results.table(["Job", "Local", "Ray", "Ray's share"], rows))


if __name__ == "__main__":
    typer.run(main)
