"""Python functions in queries. They run on the driver."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import duckdb
from sqlglot import exp

from dstreams.sql.duck.arrays import to_array, to_values
from dstreams.sql.duck.columns import Column, to_column
from dstreams.sql.duck.labels import LABEL, label
from dstreams.sql.duck.planner import numbers
from dstreams.sql.duck.plans import hold
from dstreams.sql.duck.schemas import type_text
from dstreams.sql.json_rows import fitted
from dstreams.sql.types import DataType, as_type


class UserDefinedFunction:
    def __init__(self, func: Any, returnType: Any = None, name: str | None = None) -> None:
        if isinstance(func, UserDefinedFunction):
            func, returnType = func.func, func.returnType
        if not callable(func):
            raise TypeError(f"A udf needs a function, and was given {func!r}.")
        self.func: Callable[..., Any] = func
        self.returnType: DataType = as_type("string" if returnType is None else returnType)
        self._name = name or str(getattr(func, "__name__", type(func).__name__))
        self._sql_name = f"udf_{next(numbers)}"

    def __call__(self, *columns: Any) -> Any:
        given = [to_column(column).expression for column in columns]
        # The first argument gives the number of rows, also to a function that takes none.
        arguments = [exp.true(), *(node.unalias().copy() for node in given)]
        call = hold(exp.Anonymous(this=self._sql_name, expressions=arguments), self)
        call.meta[LABEL] = f"{self._name}({', '.join(map(label, given))})"
        return Column(call)

    def create_in(self, cursor: Any, name: str, raised: list[Exception]) -> None:
        """DuckDB reduces an exception to text, so the exception itself goes in `raised`."""

        def on_arrays(*arrays: Any) -> Any:
            try:
                results = [self.func(*row[1:]) for row in zip(*map(to_values, arrays), strict=True)]
                return to_array(results, self.returnType, self._name)
            except Exception as error:
                raised.append(error)
                raise

        on_arrays.__annotations__.clear()  # DuckDB would take them for SQL types.
        kind = exp.DataType.build(type_text(self.returnType), dialect="spark").sql("duckdb")
        cursor.create_function(
            name,
            on_arrays,
            None,
            duckdb.sqltype(kind),
            type="arrow",
            null_handling="special",
            side_effects=True,
        )


def udf(f: Any = None, returnType: Any = None, *, useArrow: bool | None = None) -> Any:
    """Also a decorator: `@udf`, `@udf("int")` or `@udf(returnType=...)`."""
    if f is None or isinstance(f, str | DataType):
        return partial(UserDefinedFunction, returnType=returnType if f is None else f)
    return UserDefinedFunction(f, returnType)


def from_json(col: Any, schema: Any) -> Any:
    """Reads as `read.json` does. SQLFrame's loses the case of keys, and refuses extra ones."""
    kind = as_type(schema)

    def read(text: str | None) -> Any:
        try:
            value = json.loads(text or "")
        except ValueError:
            return None
        return fitted([value], kind)[0]

    return UserDefinedFunction(read, kind, "from_json")(col)
