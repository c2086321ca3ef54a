"""Puts window nodes under the expressions that have window functions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dstreams.sql import table
from dstreams.sql import types as t
from dstreams.sql.analysis.grouping import check_comparable
from dstreams.sql.compiler import Context, Options
from dstreams.sql.display import expression_text
from dstreams.sql.errors import AnalysisException, type_mismatch
from dstreams.sql.expressions import Attribute, Bounds, Call, Expression, Literal, Over, call
from dstreams.sql.plan.aggregation import compile_calls
from dstreams.sql.plan.building import cast_to, with_columns
from dstreams.sql.plan.nodes import Plan, Window
from dstreams.sql.values import literal

_RUNNING_ROWS = Bounds(False, None, 0)


def with_windows(
    plan: Plan, expressions: Sequence[Expression], options: Options
) -> tuple[Plan, list[Expression]]:
    made: dict[Expression, Attribute] = {}

    def replaced(node: Expression) -> Expression:
        nonlocal plan
        if isinstance(node, Over):
            if node not in made:
                inner = node.function.map_children(replaced)
                over = replace(node, function=literal(None)).map_children(replaced)
                plan = _with_window(plan, replace(over, function=inner), options)
                made[node] = plan.output[-1]
            return made[node]
        if table.kind_of(node) == "window":
            raise AnalysisException(
                f"[WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE] {expression_text(node)} needs a window."
            )
        return node.map_children(replaced)

    results = list(map(replaced, expressions))
    return plan, results


def _with_window(plan: Plan, over: Over, options: Options) -> Plan:
    function, kind = over.function, table.kind_of(over.function)
    if not isinstance(function, Call) or kind not in ("aggregate", "window"):
        if isinstance(function, Call):
            table.look_up(function.name)
        raise AnalysisException(f"{expression_text(function)} is not a window function.")
    if function.is_distinct or (kind == "window" and not over.order):
        raise AnalysisException(f"{function.name} over a window needs an order, and no DISTINCT.")
    keys = [*over.partition, *(one.child for one in over.order)]
    plan, columns = with_columns(plan, keys, options)
    check_comparable(columns, "sort by")
    partition = columns[: len(over.partition)]
    sorted_columns = zip(over.order, columns[len(partition) :], strict=True)
    order = tuple(replace(one, child=column) for one, column in sorted_columns)
    over = Over(function, partition, order, _bounds(over, function))
    if kind == "aggregate":
        typed = compile_calls((function,), options).results[0]
    else:
        typed = Context(options).compile(function)
    column = Attribute.new(f"{typed.name} OVER ({_text(over)})", typed.type, typed.nullable)
    over = _with_edges(over, options)
    if isinstance(plan, Window) and _can_share(plan, over):
        return Window((*plan.output, column), plan.child, options, (*plan.functions, over))
    return Window((*plan.output, column), plan, options, (over,))


def _can_share(node: Window, over: Over) -> bool:
    is_alike = (node.functions[0].partition, node.functions[0].order) == (
        over.partition,
        over.order,
    )
    return is_alike and over.attributes() <= set(node.child.output)


def _bounds(over: Over, function: Call) -> Bounds:
    given = over.bounds
    if table.kind_of(function) == "window" and function.name != "nth_value":
        own = Bounds(True, None, 0) if function.name == "cume_dist" else _RUNNING_ROWS
        if function.name in ("lag", "lead"):
            distance = getattr(function.arguments[1], "value", 1) if function.arguments[1:] else 1
            distance = -distance if function.name == "lag" else distance
            own = Bounds(False, distance, distance)
        if given not in (None, own):
            raise AnalysisException(f"{function.name} cannot be given a window frame.")
        return own
    if given is None:
        return Bounds(True, None, 0) if over.order else Bounds(False, None, None)
    if given.is_range and not over.order and (given.start, given.end) != (None, None):
        raise type_mismatch("A window with a range needs an order.")
    if isinstance(given.start, int) and isinstance(given.end, int) and given.start > given.end:
        raise type_mismatch("A window frame cannot start after its end.")
    return given


def _with_edges(over: Over, options: Options) -> Over:
    """Each distance of a range becomes an expression for the value at that edge."""
    assert over.bounds is not None

    def edge(distance: Any) -> Any:
        if distance is None or distance == 0:
            return distance
        if len(over.order) != 1:
            raise type_mismatch("A range with a distance needs exactly one column to order by.")
        key, context = over.order[0].child, Context(options)
        kind = context.compile(key).type
        step = distance if isinstance(distance, Expression) else literal(distance)
        if isinstance(kind, t.NumericType):
            step = cast_to(step, kind)
        elif kind not in (t.DATE, t.TIMESTAMP, t.TIMESTAMP_NTZ):
            raise type_mismatch(f"A range cannot be measured in {kind.simpleString()}.")
        context.compile(value := call("-" if over.order[0].is_descending else "+", key, step))
        return value

    if not over.bounds.is_range:
        return over
    return replace(over, bounds=Bounds(True, edge(over.bounds.start), edge(over.bounds.end)))


def _edge_text(bounds: Bounds, distance: Any, side: str) -> str:
    if distance is None or distance == 0:
        return f"UNBOUNDED {side}" if distance is None else "CURRENT ROW"
    length = distance if isinstance(distance, Literal) else Literal(distance, t.LONG)
    if not bounds.is_text or abs(length.value) == length.value:
        return f"{expression_text(length)} FOLLOWING"
    text = expression_text(replace(length, value=-length.value))
    is_number = isinstance(length.type, t.NumericType)
    return f"(- {text}) FOLLOWING" if bounds.is_range and is_number else f"{text} PRECEDING"


def _text(over: Over) -> str:
    bounds = over.bounds
    assert bounds is not None
    lists = {"PARTITION BY": over.partition, "ORDER BY": over.order}
    parts = [f"{word} {', '.join(map(expression_text, by))}" for word, by in lists.items() if by]
    start, end = (
        _edge_text(bounds, bounds.start, "PRECEDING"),
        _edge_text(bounds, bounds.end, "FOLLOWING"),
    )
    return " ".join([*parts, f"{'RANGE' if bounds.is_range else 'ROWS'} BETWEEN {start} AND {end}"])
