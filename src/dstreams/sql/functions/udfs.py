"""Users' own functions: `udf` for one row at a time, and `pandas_udf` for many."""

import contextvars
import functools
import inspect
import re
import threading
import traceback
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import polars as pl

from dstreams.engine.task import current_task
from dstreams.extras import require
from dstreams.pipeline.loops import Link, Runner
from dstreams.pipeline.steps import Map
from dstreams.sites import PACKAGE_FOLDER, calling_site
from dstreams.sql import types as t
from dstreams.sql.arguments import as_column
from dstreams.sql.column import Column
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import PythonException, not_in_dstreams
from dstreams.sql.expressions import Call, Option
from dstreams.sql.table import python_form, scalar
from dstreams.sql.udf_kinds import ROW_AT_A_TIME, PandasUDFType
from dstreams.sql.udf_results import column_of
from dstreams.sql.values import to_python

# The most rows that Spark gives to a pandas function at once.
_PANDAS_ROWS = 10_000
_ONE_AT_A_TIME = threading.RLock()


@python_form("UserDefinedFunction")
class UserDefinedFunction:
    def __init__(
        self,
        func: Callable[..., Any],
        returnType: t.DataType | str | None = None,
        name: str | None = None,
        evalType: int = ROW_AT_A_TIME,
    ) -> None:
        if not callable(func):
            raise TypeError(f"A udf needs a function, and was given {func!r}.")
        if isinstance(func, UserDefinedFunction):
            # One that is registered under a name stays what it is.
            if returnType is not None:
                raise TypeError(
                    f"The udf {func.__name__} already has a type. Leave returnType out."
                )
            returnType, evalType, func = func.returnType, func.evalType, func.func
        self.func: Callable[..., Any] = func
        self.returnType: t.DataType = t.STRING if returnType is None else t.as_type(returnType)
        self.evalType: int = evalType
        self.deterministic = True
        self.site = calling_site()._replace(operator="udf")
        self.__name__: str = name or getattr(func, "__name__", type(func).__name__)
        self.__doc__ = func.__doc__

    def __call__(self, *cols: Any, **named: Any) -> Column:
        arguments = map(as_column, [*cols, *named.values()])
        return Column(Call("python_udf", (Option((self, tuple(named))), *arguments)))

    def asNondeterministic(self) -> Self:
        self.deterministic = False
        return self


def _decorator(make: Callable[..., UserDefinedFunction], f: Any, returnType: Any) -> Any:
    """`@udf`, `@udf(type)` and `udf(f, type)` all work."""
    if f is None or isinstance(f, str | t.DataType):
        return lambda function: make(function, returnType if f is None else f)
    return make(f, returnType)


@python_form("udf")
def udf(f: Any = None, returnType: Any = t.STRING, *, useArrow: bool | None = None) -> Any:
    def make(function: Callable[..., Any], kind: Any) -> UserDefinedFunction:
        # As in Spark, a function that is annotated for whole columns is given them.
        if useArrow is None and (library := _library_of_columns(function)):
            if library == "pyarrow":
                raise not_in_dstreams("a udf over Arrow arrays")
            vectorized: UserDefinedFunction = pandas_udf(function, kind)
            return vectorized
        return UserDefinedFunction(function, kind)

    return _decorator(make, f, returnType)


def _library_of_columns(function: Callable[..., Any]) -> str | None:
    """The library whose columns the function's annotations say that it takes, if any."""
    try:
        hints = typing.get_type_hints(function)
    except (NameError, TypeError):
        return None
    for hint in (hint for name, hint in hints.items() if name != "return"):
        if column := re.search(r"\b(pandas|pyarrow)[\w.]*\.(Series|DataFrame|Array)\b", repr(hint)):
            return column[1]
    return None


@python_form("pandas_udf")
def pandas_udf(f: Any = None, returnType: Any = None, functionType: int | None = None) -> Any:
    require("pandas", "sql", "pandas_udf")
    if isinstance(returnType, int):
        returnType, functionType = None, returnType

    def make(function: Callable[..., Any], kind: Any) -> UserDefinedFunction:
        style = functionType or _style(function)
        if style not in (PandasUDFType.SCALAR, PandasUDFType.SCALAR_ITER):
            raise not_in_dstreams("a pandas_udf for groups")
        if kind is None:
            raise TypeError("pandas_udf needs the type of its result, as in @pandas_udf('double').")
        return UserDefinedFunction(function, kind, evalType=style)

    return _decorator(make, f, returnType)


def _style(function: Callable[..., Any]) -> int:
    """The annotation of the result tells which kind of pandas function it is."""
    result = inspect.signature(function).return_annotation
    text = result if isinstance(result, str) else repr(typing.get_origin(result) or result)
    if "Iterator" in text:
        return PandasUDFType.SCALAR_ITER
    is_scalar = result is inspect.Signature.empty or "Series" in text or "DataFrame" in text
    return PandasUDFType.SCALAR if is_scalar else PandasUDFType.GROUPED_AGG


@scalar("python_udf", varies=True, internal=True)
def python_udf(
    context: Context, given: tuple[UserDefinedFunction, tuple[str, ...]], *arguments: Typed
) -> Typed:
    function, keywords = given
    kinds = [argument.type for argument in arguments]
    call = _with_keywords(function.func, keywords) if keywords else function.func
    if function.evalType in (PandasUDFType.SCALAR, PandasUDFType.SCALAR_ITER):
        apply = functools.partial(_on_pandas, function, call, kinds, context.zone)
    else:
        apply = functools.partial(_on_rows, function, call, kinds)
    # It is called for every row, also if no argument is a column.
    inputs = [context.row_id(), *(argument.expr for argument in arguments)]
    labels = [""] * (len(arguments) - len(keywords)) + [f"{name} => " for name in keywords]
    names = ", ".join(label + one.name for label, one in zip(labels, arguments, strict=True))
    values = context.batches(_as_in_this_thread(apply), inputs, function.returnType)
    return Typed(values, function.returnType, True, f"{function.__name__}({names})")


def _as_in_this_thread(apply: Callable[..., pl.Series]) -> Callable[..., pl.Series]:
    """Polars calls from threads of its own. Users' code expects its task, and to run alone."""
    variables = contextvars.copy_context()

    def call(*columns: pl.Series) -> pl.Series:
        with _ONE_AT_A_TIME:
            return variables.copy().run(apply, *columns)

    return call


def _with_keywords(function: Callable[..., Any], keywords: tuple[str, ...]) -> Callable[..., Any]:
    cut = -len(keywords)
    return lambda *row: function(*row[:cut], **dict(zip(keywords, row[cut:], strict=True)))


def _failure(function: UserDefinedFunction, error: Exception) -> PythonException:
    """Polars keeps only the message of an error, so that has the traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame for frame in frames if not frame.filename.startswith((PACKAGE_FOLDER, "<dstreams"))
    ]
    lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
    return PythonException(f"The udf {function.__name__} failed:\n{''.join(lines).rstrip()}")


def _on_rows(
    function: UserDefinedFunction,
    call: Callable[..., Any],
    kinds: list[t.DataType],
    rows: pl.Series,
    *columns: pl.Series,
) -> pl.Series:
    """As a step of the engine, so that it is lifted like any other."""
    values = [to_python(column, kind) for column, kind in zip(columns, kinds, strict=True)]
    if len(values) == 1:
        records, step = values[0], Map(call, function.site)
    else:
        records = list(zip(*values, strict=True)) or [()] * len(rows)
        step = Map(lambda row: call(*row), function.site)
    runner = task.runner if (task := current_task.get()) else Runner()
    try:
        results = list(runner.rows([records], [Link(step, runner=runner)]))
    except Exception as error:
        raise _failure(function, error) from error
    return column_of(results, function.returnType)


def _on_pandas(
    function: UserDefinedFunction,
    call: Callable[..., Any],
    kinds: list[t.DataType],
    zone: str,
    rows: pl.Series,
    *columns: pl.Series,
) -> pl.Series:
    import pandas as pd

    from dstreams.sql.pandas_values import from_pandas, to_pandas

    def argument(column: pl.Series, kind: t.DataType) -> Any:
        if not isinstance(kind, t.StructType):
            return to_pandas(column, kind, zone)
        fields = zip(column.struct.unnest(), kind, strict=True)
        return pd.DataFrame({f.name: to_pandas(one, f.dataType, zone) for one, f in fields})

    batches: Iterator[tuple[Any, ...]] = (
        tuple(map(argument, (column.slice(start, _PANDAS_ROWS) for column in columns), kinds))
        for start in range(0, len(rows), _PANDAS_ROWS)
    )
    results: Iterable[Any]
    try:
        if function.evalType == PandasUDFType.SCALAR:
            results = [call(*batch) for batch in batches]
        else:
            results = list(call(batch[0] if len(batch) == 1 else batch for batch in batches))
    except Exception as error:
        raise _failure(function, error) from error
    is_pandas = all(isinstance(result, pd.Series | pd.DataFrame) for result in results)
    if not is_pandas or sum(map(len, results)) != len(rows):
        raise PythonException(
            f"The pandas_udf {function.__name__} must return a Series with a value for each row."
        )
    return pl.concat([from_pandas(result, function.returnType, zone) for result in results])
