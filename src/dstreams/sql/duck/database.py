"""Runs a query on DuckDB. Its tables and functions are lent for that query alone."""

import contextlib
import tempfile
import threading
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from dstreams.sql.errors import AnalysisException, QueryExecutionException

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Otherwise a table's name could mean a Python variable.
    "python_enable_replacements": False,
}
# Cast to an integer, DuckDB rounds a fraction and refuses a time. Spark drops the fraction, and
# counts seconds.
_WHOLE = r"""
CREATE MACRO {name}(x) AS CASE
    WHEN typeof(x) IN ('FLOAT', 'DOUBLE') THEN {cast}(trunc(x::DOUBLE) AS BIGINT)
    WHEN typeof(x) LIKE 'TIMESTAMP%' THEN floor(epoch(x::TIMESTAMPTZ))::BIGINT
    WHEN typeof(x) LIKE 'DECIMAL%' OR typeof(x) = 'VARCHAR'
        THEN {cast}(regexp_replace(x::VARCHAR, '^([+-]?)(\d*)\.\d+$', '\10\2') AS BIGINT)
    ELSE {cast}(x AS BIGINT)
END
"""
_MISTAKES = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)

# Functions belong to the database and not to a connection, so queries take turns.
_turn = threading.Lock()


@cache
def _spill_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dstreams-sql-")


@cache
def connection() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={**_SETTINGS, "temp_directory": _spill_folder().name})
    database.execute(_WHOLE.format(name="whole", cast="CAST"))
    database.execute(_WHOLE.format(name="try_whole", cast="TRY_CAST"))
    return database


def run(
    sql: str,
    tables: Mapping[str, Any],
    functions: Mapping[str, Any],
    time_zone: str | None,
    parameters: Any = None,
) -> Any:
    """The result, as an Arrow table."""
    raised: list[Exception] = []
    with _turn, connection().cursor() as cursor, contextlib.ExitStack() as lent:
        try:
            if time_zone:
                cursor.execute("SET TimeZone = ?", [time_zone])
            for name, table in tables.items():
                cursor.register(name, table)
            for name, function in functions.items():
                function.create_in(cursor, name, raised)
                lent.callback(cursor.remove_function, name)
            relation = cursor.sql(sql, params=parameters)
            kinds, result = list(map(str, relation.types)), relation.to_arrow_table()
        except (duckdb.Error, OSError) as error:
            if raised:
                raise raised[0] from None
            kind = AnalysisException if isinstance(error, _MISTAKES) else QueryExecutionException
            # The rest quotes the generated SQL, which the user has never seen.
            raise kind(str(error).partition("\n\nLINE ")[0].strip()) from None
    names = result.column_names
    return pa.table(list(map(_in_spark_type, result.columns, kinds, names)), names=names)


def _in_spark_type(column: Any, kind: str, name: str) -> Any:
    # Sums of integers are HUGEINT.
    if kind in ("HUGEINT", "UBIGINT", "UINTEGER", "USMALLINT", "UTINYINT"):
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:
            message = f"Column {name!r} overflows bigint. Cast its input to decimal(38,0)."
            raise QueryExecutionException(message) from None
    if kind == "INTERVAL":
        return pa.array(
            [span and _duration(span, name) for span in column.to_pylist()], pa.duration("us")
        )
    return column


def _duration(span: Any, name: str) -> timedelta:
    if span.months:
        raise QueryExecutionException(f"Column {name!r} has months, which no timedelta can hold.")
    return timedelta(span.days, microseconds=span.nanoseconds // 1000)
