"""Says in words what lifting does with each step of a run."""

import os
from collections.abc import Sequence
from typing import Any

from dstreams.lifting.policy import LiftPlan
from dstreams.lifting.runs import LiftingRunner
from dstreams.pipeline.loops import Runner


def verdicts(steps: Sequence[Any], runner: Runner) -> list[str]:
    if not isinstance(runner, LiftingRunner):
        return ["not lifted: dstreams.lift is false"] * len(steps)
    plan, lifting = LiftPlan(steps), runner.lifting
    count, refusal = plan.translation.steps, plan.translation.refusal
    if plan.suits_polars(lifting):
        said = ["lifted: Polars"] * count
    elif plan.gain > 0 or lifting.is_forced:
        reader = ", with a faster JSON reader" if plan.reads_json else ""
        said = [f"lifted: inlined{reader}"] * count
    else:
        said = ["called as it is, which is as quick"] * count
    if refusal:
        place = ""
        if refusal.place and not refusal.place[0].startswith("<frozen"):
            place = f" ({os.path.basename(refusal.place[0])}:{refusal.place[1]})"
        said.append(f"not lifted: it {refusal}{place}")
    return said + ["not lifted: an earlier step is not"] * (len(steps) - len(said))
