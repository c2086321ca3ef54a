"""Time every RDD and DStream operation beside PySpark, and check that the results agree."""

import json
import statistics
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import typer

# Jobs run as scripts in environments of their own, so their folder is not a package.
sys.path.insert(1, str(Path(__file__).resolve().with_name("jobs")))

import results
from engines import DSTREAMS, Unavailable, python_of
from live import Launcher, unwind_on_signals
from rdd_operations import ACTIONS, TRANSFORMATIONS
from run import choices, share_cores
from stream_operations import STREAM_OPERATIONS
from trial import BENCHMARKS, Failed

ENGINES = (DSTREAMS, "spark")
TARGET = 2
LEAST_SIZE = 1000
OPERATIONS = [
    *(f"RDD.{name}" for name in sorted([*TRANSFORMATIONS, *ACTIONS])),
    *(f"DStream.{name}" for name in sorted(STREAM_OPERATIONS)),
]

Timing = dict[str, Any]


class Timings:
    """The latest timing of each operation and size on one engine, kept from run to run."""

    def __init__(self, home: Path, engine: str) -> None:
        self._path = home / f"operations-{engine}.json"
        self._kept = json.loads(self._path.read_text()) if self._path.exists() else {}

    def get(self, operation: str, size: int) -> Timing:
        return self._kept.get(operation, {}).get(str(size), {})

    def put(self, operation: str, size: int, **timing: Any) -> None:
        self._kept.setdefault(operation, {})[str(size)] = timing
        self._path.write_text(json.dumps(self._kept) + "\n")


def matching(patterns: str) -> list[str]:
    chosen = set()
    for pattern in map(str.strip, patterns.split(",")):
        full = pattern if "." in pattern else f"*.{pattern}"
        if not (found := [name for name in OPERATIONS if fnmatchcase(name, full)]):
            raise typer.BadParameter(f"{pattern!r} matches no operation", param_hint="--only")
        chosen.update(found)
    return [name for name in OPERATIONS if name in chosen]


def parse_sizes(text: str) -> list[int]:
    sizes = [size.strip() for size in text.split(",")]
    if not all(size.isdecimal() and int(size) >= LEAST_SIZE for size in sizes):
        raise typer.BadParameter(f"give numbers of at least {LEAST_SIZE}", param_hint="--sizes")
    return sorted(set(map(int, sizes)))


def measure(launcher: Launcher, plan: dict[str, Any], timings: Timings, timeout: float) -> None:
    due = [(operation, size) for size in plan["sizes"] for operation in plan["operations"]]
    with (
        launcher.folder() as folder,
        launcher.running(
            "operations", folder, "time_operations.py", json.dumps(plan), drain=True
        ) as job,
    ):
        for done, (operation, size) in enumerate(due):
            try:
                timings.put(**job.next_result(timeout))
            except Failed as error:
                # So that no earlier timing passes for one of this run.
                for missed in due[done:]:
                    timings.put(*missed, problem=f"not timed: at {operation} the job {error}")
                return
            progress = f"[{launcher.engine} {done + 1}/{len(due)}] {operation}, {size:,}"
            print(f"{progress}: {figure(timings.get(operation, size))}", file=sys.stderr)


def figure(timing: Timing) -> str:
    if "seconds" in timing:
        return f"{1000 * statistics.median(timing['seconds']):,.1f} ms"
    return "failed" if timing else "not run"


def disagree(ours: Timing, theirs: Timing) -> bool:
    return "answer" in ours and "answer" in theirs and ours["answer"] != theirs["answer"]


def speed_up(ours: Timing, theirs: Timing) -> float | None:
    if "seconds" not in ours or "seconds" not in theirs or disagree(ours, theirs):
        return None
    return statistics.median(theirs["seconds"]) / statistics.median(ours["seconds"])


def table_row(operation: str, sizes: list[int], ours: Timings, theirs: Timings) -> list[str]:
    cells, ratios = [f"`{operation}`"], []
    for size in sizes:
        both = ours.get(operation, size), theirs.get(operation, size)
        ratios.append(ratio := speed_up(*both))
        blank = "results differ" if disagree(*both) else ""
        cells += *map(figure, both), blank if ratio is None else f"{ratio:.2f}x"
    is_missed = any(ratio is not None and ratio < TARGET for ratio in ratios)
    return [*cells, f"{TARGET}x", "no" if is_missed else "" if None in ratios else "yes"]


def report(operations: list[str], sizes: list[int], ours: Timings, theirs: Timings) -> bool:
    """Print the table. Return whether dstreams ran everything and agreed with PySpark."""
    columns = [(f"dstreams, {size:,}", f"PySpark, {size:,}", "Speed-up") for size in sizes]
    header = ["Operation", *(name for names in columns for name in names), "Target", "Met"]
    rows = [table_row(operation, sizes, ours, theirs) for operation in operations]
    print(f"\nMedians; {results.machine()}.\n\n{results.table(header, rows)}\n")
    print(f"{sum(row[-1] == 'yes' for row in rows)} of {len(rows)} meet the target.\n")
    is_sound = True
    for operation in operations:
        for size in sizes:
            both = ours.get(operation, size), theirs.get(operation, size)
            for engine, timing in zip(ENGINES, both, strict=True):
                if "problem" in timing:
                    print(f"- {operation}, {size:,}, {engine}: {timing['problem']}")
            if disagree(*both):
                print(f"- {operation}, {size:,}: {both[0]['answer']} is not {both[1]['answer']}")
            is_sound &= "problem" not in both[0] and not disagree(*both)
    return is_sound


def main(
    home: Annotated[
        Path, typer.Option(help="Where environments, logs and timings are kept.")
    ] = BENCHMARKS.parent / ".bench",
    only: Annotated[
        str, typer.Option(help="Operations, with commas: join, RDD.map, 'DStream.*Window'.")
    ] = "*",
    sizes: Annotated[str, typer.Option(help="Numbers of records, with commas.")] = "1000,2000000",
    engines: Annotated[
        str, typer.Option(help="Which to time, or none. The others' kept timings are shown.")
    ] = ",".join(ENGINES),
    runs: Annotated[int, typer.Option(min=1, help="The most runs of an operation.")] = 5,
    allowance: Annotated[
        float, typer.Option(min=0.001, help="Seconds after which an operation is not run again.")
    ] = 0.6,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds for one operation.")] = 600,
) -> None:
    """Time every RDD and DStream operation beside PySpark, and check that the results agree.

    Exits with 1 if results differ or dstreams fails. A missed target is only reported.
    """
    home = home.resolve()
    operations, counts = matching(only), parse_sizes(sizes)
    chosen = [] if engines == "none" else choices(engines, ENGINES, "--engines")
    plan = {"operations": operations, "sizes": counts, "runs": runs, "allowance": allowance}
    home.mkdir(parents=True, exist_ok=True)
    timings = {engine: Timings(home, engine) for engine in ENGINES}
    share_cores()
    for engine in chosen:
        try:
            measure(Launcher(engine, python_of(engine, home), home), plan, timings[engine], timeout)
        except Unavailable as error:
            print(f"Skipping {engine}: {error}", file=sys.stderr)
    if not report(operations, counts, *timings.values()):
        raise typer.Exit(1)


if __name__ == "__main__":
    unwind_on_signals()
    typer.run(main)
