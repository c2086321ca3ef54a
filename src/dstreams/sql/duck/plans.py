"""A plan is a SQLFrame DataFrame. Its syntax tree holds the tables and functions that it needs."""

from collections import Counter
from typing import Any, Self

from sqlglot import exp

from dstreams.sql.duck import database
from dstreams.sql.duck.dialect import for_duckdb
from dstreams.sql.duck.planner import numbers, planner
from dstreams.sql.errors import AnalysisException

_KEY = "dstreams"


class _Held:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: object) -> Self:
        return self


def hold(node: Any, value: Any) -> Any:
    """Keep a value alive for as long as any copy of the node is."""
    node.meta[_KEY] = _Held(value)
    return node


def _held(tree: Any, kind: type[exp.Expression]) -> dict[str, Any]:
    return {node.name: node.meta[_KEY].value for node in tree.find_all(kind) if _KEY in node.meta}


def identifier(name: str) -> Any:
    """Plans know columns by their names in lower case."""
    return exp.to_identifier(name.lower())


def scan(table: Any, names: list[str], branch_id: str | None = None) -> Any:
    """A plan that reads an Arrow table. `df.name` finds its column by the branch."""
    places = [f"c{i}" for i in range(len(names))]
    source = hold(exp.table_(f"rows_{next(numbers)}"), table.rename_columns(places))
    pairs = zip(places, names, strict=True)
    columns = [exp.Alias(this=exp.column(place), alias=identifier(name)) for place, name in pairs]
    query = exp.Select(expressions=columns, from_=exp.From(this=source))
    return planner()._create_df(query, branch_id=branch_id)._convert_leaf_to_cte()


def execute(plan: Any, time_zone: str | None) -> Any:
    _refuse_ambiguity(plan.expression)
    (query,) = plan._get_expressions()
    tables, functions = _held(plan.expression, exp.Table), _held(plan.expression, exp.Anonymous)
    return database.run(for_duckdb(query), tables, functions, time_zone)


def _refuse_ambiguity(query: Any) -> None:
    """Of two columns with one name, a later step would silently read the first for both."""
    for step in query.ctes:
        twice = {name for name, count in Counter(step.this.named_selects).items() if count > 1}
        for table in query.find_all(exp.Table) if twice else ():
            if table.name == step.alias:
                for column in table.parent_select.find_all(exp.Column):
                    if column.name in twice and column.parent_select is table.parent_select:
                        raise AnalysisException(
                            f"Two columns are named {column.name!r}. Join on a list of names, or "
                            "rename or drop one of them straight after the join."
                        )
