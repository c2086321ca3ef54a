"""Measure launch, idling, restart, the loss of a worker, and memory under a backlog."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

import typer

# Jobs run as scripts in environments of their own, so their folder is not a package.
sys.path.insert(1, str(Path(__file__).resolve().with_name("jobs")))

import inputs
import lifecycle_dstreams
import lifecycle_pyspark
import results
from engines import DSTREAMS, Unavailable, python_of
from live import Launcher, unwind_on_signals
from run import choices, share_cores
from trial import BENCHMARKS, Failed

LIVE_SPARK = {"SPARK_CONF_DIR": str(BENCHMARKS / "spark-conf" / "live")}
MB = 1_000_000


@dataclass(frozen=True)
class Setup:
    ours: Launcher
    spark: Launcher | None
    repeats: int
    scale: float


class Row(NamedTuple):
    measure: str
    ours: str
    baseline: str = ""
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    is_met: bool | None = None

    @property
    def cells(self) -> list[str]:
        return [*self[:-1], {True: "yes", False: "no", None: ""}[self.is_met]]


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


def time_to_output(
    name: str, trial: Callable[[Launcher, float], float], target: float, setup: Setup
) -> Iterator[Row]:
    ours: list[float] = []
    theirs: list[float] = []
    for repeat in range(setup.repeats):
        for launcher, seconds in ((setup.ours, ours), (setup.spark, theirs)):
            if launcher:
                seconds.append(trial(launcher, repeat / setup.repeats))
                progress(f"{name}, {launcher.engine}: {seconds[-1]:.2f} s")
    row = Row(f"{name} to first output", spread(ours), "PySpark", "not run", "", f"{target}x")
    if theirs:
        ratio = median(theirs) / median(ours)
        row = row._replace(theirs=spread(theirs), ratio=f"{ratio:.1f}x", is_met=ratio >= target)
    yield row


def idle(setup: Setup) -> Iterator[Row]:
    seconds = max(5, 30 * setup.scale)
    ours = lifecycle_pyspark.idle(setup.ours, seconds)
    theirs = setup.spark and lifecycle_pyspark.idle(setup.spark, seconds)

    def row(name: str, field: str, show: Callable[[float], str], limit: float | None) -> Row:
        value, other = getattr(ours, field), theirs and getattr(theirs, field)
        figures = Row(name, show(value), "PySpark", show(other) if other else "not run")
        if limit is None:
            return figures
        ratio = f"{other / value:.1f}x" if other and value else ""
        return figures._replace(ratio=ratio, target=f"under {show(limit)}", is_met=value < limit)

    yield row("Idle memory", "memory_bytes", lambda size: f"{size / MB:,.0f} MB", 120 * MB)
    yield row("Idle share of a core", "cpu_share", "{:.1%}".format, 0.03)
    yield row("Idle batches a second", "batches_per_second", "{:.1f}".format, None)


def killed_worker(setup: Setup) -> Iterator[Row]:
    # With fewer keys, a cycle has too few batches to choose a point in it.
    keys = max(200_000, math.ceil(1_000_000 * setup.scale))
    result = lifecycle_dstreams.kill_workers(setup.ours, keys)
    ordinary = median(result["batches"]["ordinary"])
    start, unpickle = median(result["start"]), median(result["unpickle"])
    budget = start + 2 * unpickle
    for point in ("typical", "worst"):
        extra = median(result["batches"][point]) - ordinary
        growth = median(result["growth"][point])
        yield Row(
            f"Killed worker, {keys:,} keys, {point} (checkpoint grown {growth:.1f}x)",
            f"{1000 * extra:,.0f} ms extra",
            f"start {1000 * start:,.0f} ms + 2 x unpickle {1000 * unpickle:,.0f} ms",
            f"{1000 * budget:,.0f} ms",
            f"{extra / budget:.2f}",
            "at most 1",
            extra <= budget,
        )
    yield Row("Killed worker, no state", f"{1000 * median(result['idle']):,.0f} ms")


def backlog(setup: Setup) -> Iterator[Row]:
    per_file = math.ceil(5_000_000 * setup.scale / inputs.FILES)
    records = per_file * inputs.FILES
    for mode in ("live", "drain"):
        peaks: dict[int, list[int]] = {inputs.FILES: [], 10 * inputs.FILES: []}
        for _ in range(min(3, setup.repeats)):
            for files, found in peaks.items():
                drain = mode == "drain"
                found.append(lifecycle_dstreams.peak_memory(setup.ours, per_file, files, drain))
                progress(f"Backlog of {per_file * files:,}, {mode}: {found[-1] / MB:,.0f} MB")
        short, long = map(median, peaks.values())
        yield Row(
            f"Peak memory, backlog of {10 * records:,}, {mode}",
            f"{long / MB:,.0f} MB",
            f"backlog of {records:,}",
            f"{short / MB:,.0f} MB",
            f"{long / short:.2f}",
            "at most 1.2",
            long <= 1.2 * short,
        )


MEASURES: dict[str, Callable[[Setup], Iterator[Row]]] = {
    "launch": partial(time_to_output, "Launch", lifecycle_pyspark.launch, 8),
    "idle": idle,
    "restart": partial(time_to_output, "Restart", lifecycle_pyspark.restart, 10),
    "killed-worker": killed_worker,
    "backlog": backlog,
}


def spark_launcher(home: Path) -> Launcher | None:
    try:
        return Launcher("spark", python_of("spark", home), home, LIVE_SPARK)
    except Unavailable as error:
        progress(f"Skipping spark: {error}")
        return None


def main(
    home: Annotated[
        Path, typer.Option(help="Where inputs, environments and logs are kept.")
    ] = BENCHMARKS.parent / ".bench",
    only: Annotated[str, typer.Option(help="Measures, with commas.")] = ",".join(MEASURES),
    spark: Annotated[bool, typer.Option(help="Measure PySpark too.")] = True,
    repeats: Annotated[
        int, typer.Option(min=1, help="Launches and restarts. Backlogs run at most 3 times.")
    ] = 5,
    scale: Annotated[
        float, typer.Option(min=0.001, help="Size of state, backlog and idling. Targets are for 1.")
    ] = 1.0,
) -> None:
    """Measure launch, idling, restart, the loss of a worker, and memory under a backlog.

    Exits with 1 if a job fails or a result is wrong. A missed target is only reported.
    """
    home = home.resolve()
    chosen = choices(only, MEASURES, "--only")
    home.mkdir(parents=True, exist_ok=True)
    needs_spark = spark and {"launch", "idle", "restart"}.intersection(chosen)
    ours = Launcher(DSTREAMS, python_of(DSTREAMS, home), home)
    setup = Setup(ours, spark_launcher(home) if needs_spark else None, repeats, scale)
    share_cores()
    rows, problems = [], []
    for name in chosen:
        progress(f"Measuring {name}")
        try:
            rows += (row.cells for row in MEASURES[name](setup))
        except Failed as error:
            problems.append(f"- {name}: {error}")
    header = ["Measure", "dstreams", "Compared with", "Its figure", "Ratio", "Target", "Met"]
    print(f"\nMedians at scale {scale:g}; {results.machine()}.\n")
    print(results.table(header, rows), "", *problems, sep="\n")
    if problems:
        raise typer.Exit(1)


if __name__ == "__main__":
    unwind_on_signals()
    typer.run(main)
