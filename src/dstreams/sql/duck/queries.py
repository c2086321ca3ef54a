"""`spark.sql`: Spark SQL is translated for DuckDB, and run at once over the views it names."""

from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
from sqlglot import exp

from dstreams.sql.duck import database
from dstreams.sql.duck.dataframe import DataFrame
from dstreams.sql.duck.dialect import for_duckdb, keep_spelling, parse
from dstreams.sql.duck.labels import label
from dstreams.sql.session import SparkSession


class _Statement(NamedTuple):
    sql: str
    tables: frozenset[str]
    with_names: frozenset[str]
    functions: frozenset[str]
    markers: frozenset[str]
    creates: tuple[str, bool] | None


def run_sql(spark: SparkSession, text: str, args: Any, fields: dict[str, Any]) -> DataFrame:
    tables = {}
    if fields:
        markers = {}
        for name, value in fields.items():
            if isinstance(value, DataFrame):
                markers[name] = f"_field_{name}"
                tables[markers[name]] = value._table
            else:
                markers[name] = f":_field_{name}"
                args = {**(args or {}), f"_field_{name}": value}
        text = text.format(**markers)
    functions = spark.udf.functions
    statement = _translate(text, frozenset(functions))
    for name in statement.tables - tables.keys():
        if name not in statement.with_names or spark.catalog.tableExists(name):
            tables[name] = spark.table(name)._table
    if isinstance(args, dict):
        args = {name: value for name, value in args.items() if name in statement.markers}
    used = {f"udf_{name}": functions[name] for name in statement.functions}
    result = DataFrame(
        spark, table=database.run(statement.sql, tables, used, spark._time_zone, args)
    )
    if statement.creates is None:
        return result
    spark.catalog.add_view(statement.creates[0], result, replace=statement.creates[1])
    return DataFrame(spark, table=pa.table({}))


@lru_cache(maxsize=256)
def _translate(text: str, known_functions: frozenset[str]) -> _Statement:
    query, creates = parse(text), None
    if isinstance(query, exp.Create) and query.kind == "VIEW" and isinstance(query.this, exp.Table):
        query, creates = query.expression, (query.this.name, bool(query.args.get("replace")))
    if not isinstance(query, exp.Query):
        raise NotImplementedError(
            f"sql() runs one query or CREATE TEMP VIEW, and not {text!r:.80}. "
            "There are no stored tables: write results out with df.toPandas() or df.rdd."
        )
    for select in query.find_all(exp.Select):
        select.set("expressions", [_with_alias(column) for column in select.expressions])
    functions = set()
    for call in list(query.find_all(exp.Func))[::-1]:
        name = _written_name(call, text)
        if name in known_functions:
            functions.add(name)
            arguments = [exp.true(), *call.iter_expressions()]
            call.replace(exp.Anonymous(this=f"udf_{name}", expressions=arguments))
    tables = set()
    for table in query.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier):
            tables.add(".".join(part.name for part in table.parts).lower())
            table.this.set("this", table.name.lower())
    for name_node in query.find_all(exp.Identifier):
        keep_spelling(name_node)
    return _Statement(
        for_duckdb(query),
        frozenset(tables),
        frozenset(step.alias.lower() for step in query.find_all(exp.CTE)),
        frozenset(functions),
        frozenset(marker.name for marker in query.find_all(exp.Placeholder)),
        creates,
    )


def _written_name(call: Any, text: str) -> str:
    """The parser turns a name that it knows into a class, but notes where the name stood."""
    return text[call.meta.get("start", 0) : call.meta.get("end", -1) + 1].lower()


def _with_alias(column: Any) -> Any:
    if column.is_star or isinstance(column, exp.Alias | exp.Aliases | exp.Posexplode):
        return column
    name = "col" if isinstance(column, exp.Explode) else label(column)
    return exp.Alias(this=column, alias=exp.to_identifier(name, quoted=True))
