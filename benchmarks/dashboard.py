"""What the dashboard costs a job that runs flat out, while a page is open on it."""

import json
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from dataclasses import asdict
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from statistics import median, quantiles
from typing import Annotated

import typer

sys.path.insert(1, str(Path(__file__).resolve().with_name("jobs")))

import inputs
import results
from protocol import RESULT_PREFIX, Settings
from run import choices, load_into_page_cache, share_cores
from trial import BENCHMARKS, JOBS, environment
from workloads import DRAIN

HOME = BENCHMARKS.parent / ".bench"
POLL_SECONDS = 1
SMALL_BATCHES = 1000
WARM_UP_BATCHES = 3

Figures = dict[str, float]


def workloads(root: Path) -> dict[str, tuple[inputs.Input, int, int]]:
    """Each with its input, its files a batch, and its timed batches."""
    return {
        "wordcount": (inputs.words(root, 100_000), 4, 12),
        "ads": (inputs.events(root, 200_000), 4, 12),
        "small-batch": (
            inputs.small_batches(root, WARM_UP_BATCHES + SMALL_BATCHES),
            0,
            SMALL_BATCHES,
        ),
    }


def poll(address: str, stopping: threading.Event) -> None:
    """Make the page's requests: the news, and then the latest batch."""
    latest = 0
    # The job closes the connection when it ends.
    with closing(HTTPConnection(address)) as connection, suppress(OSError, HTTPException):

        def get(path: str) -> bytes:
            connection.request("GET", f"/api/{path}")
            return connection.getresponse().read()

        while not stopping.wait(POLL_SECONDS):
            if batches := json.loads(get(f"job/after/{latest}"))["batches"]:
                latest = batches[-1]["number"]
                get(f"batches/{latest}")


def run(settings: Settings, home: Path, is_on: bool) -> Figures:
    python, stopping = Path(sys.executable), threading.Event()
    options = ["--conf", "dstreams.ui.port=0"] * is_on
    command = [python, *DRAIN, *options, JOBS / "dashboard_cost.py", json.dumps(asdict(settings))]
    with (
        tempfile.TemporaryDirectory(prefix="job-", dir=home) as folder,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment(python, folder),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process,
    ):
        lines = []
        for line in process.stdout or ():
            lines.append(line)
            if line.startswith("Dashboard: "):
                address = line.partition("//")[2].strip()
                threading.Thread(target=poll, args=(address, stopping), daemon=True).start()
        stopping.set()
    if process.returncode:
        raise SystemExit("".join(lines))
    return json.loads(lines[-1].removeprefix(RESULT_PREFIX))


def row(settings: Settings, pairs: list[tuple[Figures, Figures]]) -> str:
    def added(figure: str) -> float:
        return median(on[figure] - off[figure] for off, on in pairs)

    seconds, batches = median(off["seconds"] for off, _ in pairs), settings.timed_batches
    losses = [1 - off["seconds"] / on["seconds"] for off, on in pairs]
    low, middle, high = quantiles(losses, method="inclusive")
    cells = [
        settings.job,
        f"{1000 * seconds / batches:.1f} ms",
        f"{middle:.1%} ({low:.1%} to {high:.1%})",
        f"{1000 * added('cpu') / batches:.2f} ms, {added('cpu') / seconds:.1%}",
        f"{added('cpu_before'):.2f} s, {added('memory') / 1e6:.0f} MB",
    ]
    return f"| {' | '.join(cells)} |"


def main(
    home: Annotated[Path, typer.Option(help="Where inputs are kept.")] = HOME,
    repeats: Annotated[int, typer.Option(min=2, help="Pairs of runs, off and on.")] = 9,
    only: Annotated[str, typer.Option(help="Workloads, with commas.")] = ",".join(
        workloads(Path())
    ),
) -> None:
    """Run jobs with the dashboard off and on in turn, and print the medians of the differences."""
    home = home.resolve()
    known = workloads(home / "inputs")
    share_cores()
    print(f"{repeats} pairs of runs; {results.machine()}.\n")
    print("| Job | A batch | Throughput lost (quartiles) | CPU added to a batch | Added once |")
    print("|---|---|---|---|---|")
    for name in choices(only, known, "--only"):
        input, files_per_batch, timed = known[name]
        input.prepare()
        load_into_page_cache(input.path)
        settings = Settings(name, str(input.path), files_per_batch, WARM_UP_BATCHES, timed)
        pairs = []
        for repeat in range(repeats):
            # Each goes first in turn, so that a machine that drifts favours neither.
            order = (False, True) if repeat % 2 else (True, False)
            figures = {is_on: run(settings, home, is_on) for is_on in order}
            pairs.append((figures[False], figures[True]))
        print(row(settings, pairs), flush=True)


if __name__ == "__main__":
    typer.run(main)
