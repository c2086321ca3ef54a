"""Evaluates one resolved expression over a small table, in this process."""

import polars as pl

from dstreams.sql import table
from dstreams.sql.compiler import Context, Options
from dstreams.sql.expressions import Attribute, Name
from dstreams.sql.plan.aggregation import Aggregator, compile_calls
from dstreams.sql.plan.nodes import Aggregate, Plan, Project
from dstreams.sql.plan.rowwise import Steps
from dstreams.sql.types import as_type
from dstreams.sql.values import from_python, polars_type, to_python


def evaluate(expression, schema, rows, **options):
    """The result's attribute and its values. An aggregate gives one value, merged from halves."""
    columns = {field.name: Attribute.of_field(field) for field in as_type(schema)}
    frame = pl.DataFrame(
        {
            column.key: from_python([row[place] for row in rows], column.type)
            for place, column in enumerate(columns.values())
        }
    )

    def resolved(node):
        return columns[node.parts[0]] if isinstance(node, Name) else node.map_children(resolved)

    expression, options = resolved(expression), Options(**options)
    child = Plan(tuple(columns.values()))
    if table.kind_of(expression) == "aggregate":
        (typed,) = compile_calls((expression,), options).results
        result = Attribute.new(typed.name, typed.type, typed.nullable)
        phases = Aggregator(Aggregate((result,), child, options, (), (expression,)))
        halves = [frame] if expression.is_distinct else [frame.head(2), frame.slice(2)]
        values = phases.finish(phases.merge(pl.concat(map(phases.start, halves)))).to_series()
    else:
        typed = Context(options).compile(expression)
        result = Attribute.new(typed.name, typed.type, typed.nullable)
        values = Steps((Project((result,), child, options, (expression,)),)).run(frame).to_series()
    assert values.dtype == polars_type(result.type)
    return result, to_python(values, result.type)
