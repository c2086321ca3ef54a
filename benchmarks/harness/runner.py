"""Runs the jobs of a workload in turn, and checks each result."""

import hashlib
import inspect
import json
import re
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.harness.cases import Case, Result, Row
from benchmarks.harness.engines import DSTREAMS, Unavailable, python_of
from benchmarks.harness.process import Failed, Trial
from benchmarks.jobs.protocol import Settings


@dataclass
class Outcome:
    """All repeats of one job."""

    name: str
    case: Case
    figures: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    problem: str | None = None
    is_wrong: bool = False

    @property
    def is_fault(self) -> bool:
        return self.is_wrong or bool(self.problem and self.case.engine == DSTREAMS)


class Runner:
    def __init__(self, home: Path, repeats: int, timeout: float) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._home, self._repeats, self._timeout = home, repeats, timeout
        for folder in ("logs", "expected"):
            (home / folder).mkdir(parents=True, exist_ok=True)

    def measure(self, workload: str, rows: list[Row]) -> None:
        due: dict[str, Outcome] = {}
        for row in rows:
            for case in filter(None, (row.ours, row.theirs)):
                name = f"{row.title}: {'the other dstreams' if case.python else case.label}"
                due[case.job] = self.outcomes.setdefault(case.job, Outcome(name, case))
                due[case.job].figures.append(case.figure)
        with ExitStack() as servers:
            for repeat in range(self._repeats):
                # Backwards every other time, so that a machine that drifts favours no engine.
                for outcome in reversed(due.values()) if repeat % 2 else due.values():
                    is_done = len(outcome.results) > (0 if outcome.case.runs_once else repeat)
                    if not (is_done or outcome.problem):
                        start = time.monotonic()
                        self._run(outcome, repeat, servers)
                        said = outcome.problem or f"done in {time.monotonic() - start:.1f} s"
                        place = f"[{workload} {repeat + 1}/{self._repeats}]"
                        print(f"{place} {outcome.name}: {said}", flush=True)
        for row in rows:
            self._check_agreement(row)

    def _run(self, outcome: Outcome, repeat: int, servers: ExitStack) -> None:
        case = outcome.case
        settings = case.settings | {"repeats": self._repeats, "figures": outcome.figures}
        if case.input:
            case.input.prepare()
            settings["input"] = str(case.input.path)
        right = case.expected and self._expected(case)
        if case.input:
            load_into_page_cache(case.input.path)
        log = self._home / "logs" / (re.sub(r"\W+", "-", outcome.name.lower()) + ".log")
        # Under the home, as the system's temporary folder may be in memory, where syncs are free.
        with tempfile.TemporaryDirectory(dir=self._home, ignore_cleanup_errors=True) as folder:
            try:
                python = case.python or python_of(case.engine, self._home)
                progress = repeat / self._repeats
                trial = Trial(
                    case, settings, python, Path(folder), log, self._timeout, progress, servers
                )
                outcome.results += (case.watch or Trial.run)(trial)
            except (Failed, Unavailable) as error:
                outcome.problem = str(error)
        for result in outcome.results:
            if right and list(result["digest"]) != right:
                outcome.is_wrong = True
                outcome.problem = f"wrong result: digest {result['digest']}, expected {right}"

    def _expected(self, case: Case) -> list[int]:
        """The model's digest, which is kept until the code or the settings change."""
        source = case.input and (case.input.original or case.input.path)
        settings = case.settings | {"input": str(source)}
        code = [Path(inspect.getfile(case.expected)), *sorted(case.script.parent.glob("*.py"))]
        key = json.dumps([case.expected.__name__, settings, *map(Path.read_text, code)])
        path = self._home / "expected" / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
        if not path.exists():
            path.write_text(json.dumps(case.expected(Settings(**settings))))
        return json.loads(path.read_text())

    def _check_agreement(self, row: Row) -> None:
        """Where there is no model, jobs may give an answer for each figure, and must agree."""
        both = [self.outcomes[case.job] for case in filter(None, (row.ours, row.theirs))]
        answers = [r["answers"][row.ours.figure] for o in both for r in o.results if "answers" in r]
        if any(answer != answers[0] for answer in answers):
            both[0].is_wrong = True
            both[0].problem = f"the results of {row.title} differ: {answers}"


def load_into_page_cache(path: Path) -> None:
    """Otherwise the first engine to read an input may wait for the disk, and the next one not."""
    for file in path.iterdir() if path.is_dir() else [path]:
        file.read_bytes()
