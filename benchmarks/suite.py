"""Run every benchmark, at a small and a large size."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from run import choices
from trial import BENCHMARKS


class Part(NamedTuple):
    script: str
    # Its options for each size. One that has no small size runs only with the large.
    small: str | None
    large: str = ""
    has_home: bool = True


PARTS = {
    "jobs": Part("run.py", "--scale 0.01"),
    "operations": Part("operations.py", "--sizes 1000", "--sizes 2000000"),
    "kafka": Part("kafka.py", "--messages 20000"),
    "stores": Part("stores.py", "--size 1000", has_home=False),
    "lifecycle": Part("lifecycle.py", "--scale 0.1"),
    "ray": Part("cluster.py", "--scale 0.01"),
    "driver": Part("driver_cost.py", "--partitions 10", has_home=False),
    "dashboard": Part("dashboard.py", None),
    "stored-state": Part("stored_state.py", None, has_home=False),
}
SIZES = ("small", "large")


def main(
    home: Annotated[
        Path, typer.Option(help="Where inputs, environments, logs and results are kept.")
    ] = BENCHMARKS.parent / ".bench",
    only: Annotated[str, typer.Option(help="Parts, with commas.")] = ",".join(PARTS),
    sizes: Annotated[str, typer.Option(help="Sizes, with commas.")] = ",".join(SIZES),
) -> None:
    """Run every benchmark, at a small and a large size. Each script has more options of its own.

    Exits with 1 if any of them does.
    """
    failed = []
    for size in choices(sizes, SIZES, "--sizes"):
        for name in choices(only, PARTS, "--only"):
            part = PARTS[name]
            if getattr(part, size) is None:
                continue
            options = getattr(part, size).split() + ["--home", str(home)] * part.has_home
            print(f"\n## {name}, {size}: {' '.join([part.script, *options])}\n", flush=True)
            if subprocess.run([sys.executable, BENCHMARKS / part.script, *options]).returncode:
                failed.append(f"{name} ({size})")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    typer.run(main)
