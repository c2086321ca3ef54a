"""Every RDD and DStream operation beside PySpark, with which its result must agree."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness.cases import DRAIN, Case, Row, Setup
from benchmarks.workloads.operations.rdd_operations import ACTIONS, TRANSFORMATIONS
from benchmarks.workloads.operations.stream_operations import STREAM_OPERATIONS

LEAST_SIZE = 1000
OPERATIONS = [
    *(f"RDD.{name}" for name in sorted([*TRANSFORMATIONS, *ACTIONS])),
    *(f"DStream.{name}" for name in sorted(STREAM_OPERATIONS)),
]


def rows(setup: Setup) -> Iterator[Row]:
    script = Case(Path(__file__).with_name("script.py"), options=DRAIN, runs_once=True)
    for size in sorted({LEAST_SIZE, max(LEAST_SIZE, setup.scaled(2_000_000))}):
        for name in OPERATIONS:
            ours = script.given(size=size).but(figure=name)
            yield Row(f"{name}, {size:,} records", ours, ours.on("spark"), 2)
