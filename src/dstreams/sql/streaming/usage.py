"""Which columns of a plan's nodes are read. Spark drops the others, event times among them."""

from collections.abc import Iterable

from dstreams.sql.expressions import Attribute, Expression
from dstreams.sql.plan import nodes as n
from dstreams.sql.plan.nodes import Plan


def columns_in_use(plan: Plan) -> dict[Plan, set[Attribute]]:
    """For each node, the columns of its inputs that it reads, or passes on to one that does."""
    found: dict[Plan, set[Attribute]] = {}

    def visit(node: Plan, needed: set[Attribute]) -> None:
        needed = _needed_below(node, needed & set(node.output))
        found.setdefault(node, set()).update(needed)
        for child in node.children:
            visit(child, needed)

    visit(plan, set(plan.output))
    return found


def _needed_below(node: Plan, needed: set[Attribute]) -> set[Attribute]:
    match node:
        case n.Project():
            pairs = zip(node.output, node.expressions, strict=True)
            return _reads(expression for column, expression in pairs if column in needed)
        case n.Filter():
            return needed | _reads([node.condition])
        case n.Generate():
            return needed | _reads([node.generator])
        case n.TimeWindow() | n.Watermark():
            return needed | {node.time}
        case n.Aggregate():
            return _reads((*node.keys, *node.calls))
        case n.Deduplicate() | n.Repartition():
            return needed | set(node.keys)
        case n.Join():
            return needed | _reads((*node.left_keys, *node.right_keys, node.condition))
        case n.Union():
            places = [place for place, column in enumerate(node.output) if column in needed]
            return {one.output[place] for one in node.inputs for place in places}
    return needed.union(*(child.output for child in node.children))


def _reads(expressions: Iterable[Expression | None]) -> set[Attribute]:
    return {column for one in expressions if one is not None for column in one.attributes()}
