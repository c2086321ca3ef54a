"""Moves filters towards the data, and drops the columns that nothing uses.

Beside the time that it saves, this decides which values an expression can fail on, as in Spark.
"""

from dataclasses import replace

from dstreams.sql.compiler import varies
from dstreams.sql.expressions import Attribute, Expression, call, conjunction, conjuncts
from dstreams.sql.plan import nodes as n
from dstreams.sql.plan.building import filtered, join, narrowed
from dstreams.sql.plan.nodes import Plan

# These depend on which rows come before, so no filter moves below them.
_BY_PLACE = {"seeded", "monotonically_increasing_id"}


def optimized(plan: Plan) -> Plan:
    return narrowed(_pruned(_pushed(plan), set(plan.output)), plan.output)


def _pushed(plan: Plan) -> Plan:
    if isinstance(plan, n.Cached) or not plan.children:
        return plan
    plan = plan.with_children(*map(_pushed, plan.children))
    if isinstance(plan, n.Filter) and not varies(plan.condition):
        return _sunk(plan, plan.child, conjuncts(plan.condition))
    return plan


def _sunk(origin: n.Filter, plan: Plan, conditions: list[Expression]) -> Plan:
    """The plan, with each condition applied as low in it as leaves the answer the same."""

    def over(columns: tuple[Attribute, ...]) -> list[Expression]:
        return [one for one in conditions if one.attributes() <= set(columns)]

    moved: list[Expression] = []
    match plan:
        case _ if not conditions:
            return plan
        case n.Project() if not any(one.function_names & _BY_PLACE for one in plan.expressions):
            sources = dict[Expression, Expression](zip(plan.output, plan.expressions, strict=True))
            moved = over(tuple(c for c in plan.output if isinstance(sources[c], Attribute)))
            below = [one.rewritten(sources.get) for one in moved]
            plan = plan.with_children(_sunk(origin, plan.child, below))
        case n.Sort() | n.Generate():
            moved = over(plan.child.output)
            plan = plan.with_children(_sunk(origin, plan.child, moved))
        case n.Filter() if isinstance(plan.child, n.Join) and not varies(plan.condition):
            return _sunk(origin, plan.child, conjuncts(plan.condition) + conditions)
        case n.Join() if not plan.is_streaming:
            lefts = [] if plan.how in ("right", "full") else over(plan.left.output)
            rights = over(plan.right.output) if plan.how in ("inner", "right") else []
            moved = lefts + rights
            left, right = _sunk(origin, plan.left, lefts), _sunk(origin, plan.right, rights)
            if plan.how == "inner" and len(moved) < len(conditions):
                both = _condition_of(plan) + [one for one in conditions if one not in moved]
                return join(left, right, "inner", conjunction(both), origin.options)
            plan = plan.with_children(left, right)
    return filtered(plan, [one for one in conditions if one not in moved], origin.options)


def _condition_of(plan: n.Join) -> list[Expression]:
    keys = zip(plan.null_safe, plan.left_keys, plan.right_keys, strict=True)
    return [call("<=>" if safe else "=", *pair) for safe, *pair in keys] + conjuncts(plan.condition)


def _reads(*expressions: Expression | None) -> set[Attribute]:
    return {column for one in expressions if one is not None for column in one.attributes()}


def _exactly(plan: Plan, needed: set[Attribute]) -> Plan:
    pruned = _pruned(plan, needed)
    return narrowed(
        pruned, (one for one in pruned.output if one in needed or one.delay is not None)
    )


def _pruned(plan: Plan, needed: set[Attribute]) -> Plan:
    """A plan that has at least the columns that are needed. Event times always stay."""
    needed = needed | {column for column in plan.output if column.delay is not None}
    output = tuple(column for column in plan.output if column in needed)
    match plan:
        case n.Project():
            pairs = zip(plan.output, plan.expressions, strict=True)
            kept = tuple(expression for column, expression in pairs if column in needed)
            child = _pruned(plan.child, _reads(*kept))
            return n.Project(output, child, plan.options, kept)
        case n.Filter():
            child = _pruned(plan.child, needed | _reads(plan.condition))
            return replace(plan, output=child.output, child=child)
        case n.Generate():
            child = _pruned(plan.child, needed | _reads(plan.generator))
            passed = tuple(column for column in output if column not in plan.generated)
            return replace(plan, output=passed + plan.generated, child=child)
        case n.TimeWindow():
            child = _exactly(plan.child, needed | {plan.time})
            return replace(plan, output=(*child.output, plan.output[-1]), child=child)
        case n.Aggregate():
            return plan.with_children(_exactly(plan.child, _reads(*plan.keys, *plan.calls)))
        case n.Window():
            child = _exactly(plan.child, needed | _reads(*plan.functions))
            added = plan.output[-len(plan.functions) :]
            return replace(plan, output=child.output + added, child=child)
        case n.Sort() | n.Limit() | n.Deduplicate() | n.Repartition() | n.Watermark():
            used = (*getattr(plan, "order", ()), *getattr(plan, "keys", ()))
            child = _exactly(plan.child, needed | _reads(*used))
            output = tuple(column for column in plan.output if column in child.output)
            return replace(plan, output=output, child=narrowed(child, output))
        case n.Join():
            needed |= _reads(*plan.left_keys, *plan.right_keys, plan.condition)
            left, right = _exactly(plan.left, needed), _exactly(plan.right, needed)
            dropped = {*plan.left.output, *plan.right.output} - {*left.output, *right.output}
            output = tuple(column for column in plan.output if column not in dropped)
            return replace(plan, output=output, left=left, right=right)
        case n.Union():
            places = [place for place, column in enumerate(plan.output) if column in needed]
            columns = [[one.output[place] for place in places] for one in plan.inputs]
            inputs = zip(plan.inputs, columns, strict=True)
            return n.Union(output, tuple(narrowed(_pruned(p, set(c)), c) for p, c in inputs))
        case n.MapFrames():
            child = _pruned(plan.child, set(plan.child.output))
            return plan.with_children(narrowed(child, plan.child.output))
    return narrowed(plan, output)
