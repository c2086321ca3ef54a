"""A plan as text."""

from collections.abc import Iterator

from dstreams.sql.display import expression_text
from dstreams.sql.plan.nodes import Plan


def plan_lines(plan: Plan, depth: int = 0) -> Iterator[str]:
    own = [one for one in plan.own_expressions() if one not in plan.output] or plan.output
    detail = (
        getattr(plan, "how", None)
        or getattr(plan, "description", None)
        or getattr(plan, "count", "")
    )
    label = f"{type(plan).__name__} {detail}".strip()
    margin = "   " * (depth - 1) + "+- " if depth else ""
    yield f"{margin}{label} [{', '.join(map(expression_text, own))}]"
    for child in plan.children:
        yield from plan_lines(child, depth + 1)
