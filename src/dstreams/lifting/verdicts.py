"""Says in words what lifting does with each step of a run."""

import os
from collections.abc import Sequence
from typing import Any

from dstreams.lifting.options import Lifting
from dstreams.lifting.policy import LiftPlan
from dstreams.lifting.runs import LiftingRunner, grouping_after, plan_in_use
from dstreams.pipeline.loops import Runner


def verdicts(steps: Sequence[Any], runner: Runner, is_grouped: bool) -> list[str]:
    """`is_grouped` says that the steps are known to end in the shuffle of a grouping."""
    if not isinstance(runner, LiftingRunner):
        return ["not lifted: dstreams.lift is false"] * len(steps)
    lifting, grouped = runner.lifting, [*steps, grouping_after(steps[-1])]
    grouping = plan_in_use(grouped) or (LiftPlan(grouped) if is_grouped else None)
    if grouping and grouping.suits_polars(lifting):
        return [_on_polars(grouping)] * len(steps)
    plan = plan_in_use(steps) or LiftPlan(steps)
    if plan.suits_polars(lifting):
        return [_on_polars(plan)] * len(steps)
    start = plan.resumption(steps, lifting) or len(steps)
    said = _in_loop(plan, start, lifting)
    if rest := steps[start:]:
        said += _in_loop(plan_in_use(rest) or LiftPlan(rest), len(rest), lifting)
    return said


def _on_polars(plan: LiftPlan) -> str:
    setback = plan.history.polars_setback
    return "lifted: Polars" + (f", but Polars {setback}" if setback else _fallbacks(plan))


def _in_loop(plan: LiftPlan, count: int, lifting: Lifting) -> list[str]:
    """For the first `count` steps."""
    verdict = "called as it is, which is as quick"
    if plan.gain > 0 or lifting.is_forced:
        reader = ", with a faster JSON reader" if plan.reads_json else ""
        verdict = f"lifted: inlined{reader}{_fallbacks(plan)}"
    said = [verdict] * plan.translation.steps
    if refusal := plan.translation.refusal:
        place = ""
        if refusal.place and not refusal.place[0].startswith("<frozen"):
            place = f" ({os.path.basename(refusal.place[0])}:{refusal.place[1]})"
        said.append(f"not lifted: it {refusal}{place}")
    return said + ["not lifted: an earlier step is not"] * (count - len(said))


def _fallbacks(plan: LiftPlan) -> str:
    if plan.history.loop_patience.has_failed:
        return ", but given up, as too many records fell back"
    count = plan.history.fallbacks
    return f", but {count:,} of the records fell back" if count else ""
