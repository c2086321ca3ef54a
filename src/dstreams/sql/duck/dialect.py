"""From Spark SQL text to a syntax tree, and from that to SQL for DuckDB."""

from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dstreams.sql.duck.planner import planner
from dstreams.sql.errors import ParseException

_SPELLING = "spelling"


def parse(text: str) -> Any:
    try:
        return sqlglot.parse_one(text, read="spark")
    except SqlglotError as error:
        raise ParseException(str(error).replace("\x1b[4m", "").replace("\x1b[0m", "")) from None


def keep_spelling(name: Any) -> Any:
    """SQLFrame puts every identifier in lower case. This one is put back."""
    name.meta[_SPELLING] = name.name
    return name


def for_duckdb(query: Any) -> str:
    """Also mends what the translator leaves with another meaning. Changes `query`."""
    for node in list(query.walk())[::-1]:
        if isinstance(node, exp.Identifier) and _SPELLING in node.meta:
            node.set("this", node.meta[_SPELLING])
            node.meta["case_sensitive"] = True
        elif isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.INTEGER_TYPES):
            macro = "try_whole" if isinstance(node, exp.TryCast) else "whole"
            node.set("this", exp.Anonymous(this=macro, expressions=[node.this]))
        elif isinstance(node, exp.ArrayAgg):
            node.set("nulls_excluded", True)
        elif isinstance(node, exp.JSONExtract):  # Would keep the quotes around a string.
            node.replace(exp.JSONExtractScalar(this=node.this, expression=node.expression))
    return str(planner()._to_sql(query))
