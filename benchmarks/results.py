"""The figures of a run, as Markdown and as JSON."""

import os
import platform
import statistics
from dataclasses import dataclass, field
from typing import Any

from protocol import WORKERS
from workloads import Case, Comparison


@dataclass
class Outcome:
    """All repeats of one case."""

    case: Case
    seconds: list[float] = field(default_factory=list)
    problem: str | None = None
    wrong: bool = False

    @property
    def median(self) -> float | None:
        """None unless every repeat ran and was right."""
        return statistics.median(self.seconds) if self.seconds and not self.problem else None


Outcomes = dict[str, Outcome]


def figure(case: Case, seconds: float) -> str:
    if case.unit == "batches":
        return f"{1000 * seconds / case.amount:,.1f} ms a batch"
    return f"{case.amount / seconds / 1e6:.3g}M {case.unit}/s"


def speed_up(comparison: Comparison, outcomes: Outcomes) -> float | None:
    subject, baseline = comparison.subject, comparison.baseline
    ours, theirs = outcomes[subject.name].median, outcomes[baseline.name].median
    if ours is None or theirs is None:
        return None
    return (theirs / baseline.amount) / (ours / subject.amount)


def is_met(comparison: Comparison, ratio: float | None) -> bool | None:
    return None if ratio is None or comparison.target is None else ratio >= comparison.target


def cell(outcome: Outcome) -> str:
    if outcome.median is not None:
        return figure(outcome.case, outcome.median)
    if outcome.wrong:
        return "wrong result"
    return "failed" if outcome.problem else "not run"


def table_row(comparison: Comparison, outcomes: Outcomes) -> list[str]:
    subject, baseline = comparison.subject, comparison.baseline
    ratio = speed_up(comparison, outcomes)
    return [
        subject.job,
        cell(outcomes[subject.name]),
        baseline.label if baseline.job == subject.job else baseline.name,
        cell(outcomes[baseline.name]),
        "" if ratio is None else f"{ratio:.2f}x",
        "" if comparison.target is None else f"{comparison.target:g}x",
        {True: "yes", False: "no", None: ""}[is_met(comparison, ratio)],
    ]


def table(header: list[str], body: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    rows = [header, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def markdown(comparisons: list[Comparison], outcomes: Outcomes) -> str:
    header = ["Job", "dstreams", "Compared with", "Its figure", "Speed-up", "Target", "Met"]
    rows = [table_row(comparison, outcomes) for comparison in comparisons]
    problems = [f"- {name}: {o.problem}" for name, o in outcomes.items() if o.problem]
    return "\n".join([table(header, rows), "", *problems]).rstrip()


def machine() -> str:
    return (
        f"{WORKERS} workers on {platform.system()} {platform.machine()} "
        f"with {os.cpu_count()} cores, Python {platform.python_version()}"
    )


def as_json(comparisons: list[Comparison], outcomes: Outcomes) -> dict[str, Any]:
    return {
        "machine": machine(),
        "cases": {
            name: {
                "engine": outcome.case.engine,
                "amount": outcome.case.amount,
                "unit": outcome.case.unit,
                "seconds": outcome.seconds,
                "problem": outcome.problem,
            }
            for name, outcome in outcomes.items()
        },
        "comparisons": [
            {
                "subject": comparison.subject.name,
                "baseline": comparison.baseline.name,
                "speed_up": (ratio := speed_up(comparison, outcomes)),
                "target": comparison.target,
                "met": is_met(comparison, ratio),
            }
            for comparison in comparisons
        ],
    }
