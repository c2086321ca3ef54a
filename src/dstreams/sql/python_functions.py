"""Makes the functions of `pyspark.sql.functions` from the table."""

import ast
import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from dstreams.sql import table
from dstreams.sql.arguments import HoldsExpression, as_column, as_literal, flattened
from dstreams.sql.column import Column
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.expressions import Attribute, Call, Expression, Lambda, Option
from dstreams.sql.types import VOID

_READERS: dict[str, Callable[[Any], Expression]] = {
    "": as_column,
    "lit": as_literal,
    "option": Option,
}


def names() -> set[str]:
    entries = table.entries().values()
    return {*table.python_forms(), *(entry.name for entry in entries if entry.py is not None)}


@cache
def function_named(name: str) -> Callable[..., Any]:
    if form := table.python_forms().get(name):
        return partial(_through_form, form)
    if (entry := table.entries().get(name)) is None or entry.py is None:
        raise not_in_dstreams(f"the function {name}")
    return partial(_through_entry, name, _signature(entry.py))


def _through_form(form: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    def bare(value: Any) -> Any:
        return as_literal(value) if isinstance(value, HoldsExpression) else value

    result = form(*map(bare, arguments), **{key: bare(value) for key, value in named.items()})
    return Column(result) if isinstance(result, Expression) else result


def _signature(parameters: str) -> inspect.Signature:
    """Each annotation is the function that reads the argument."""
    definition = ast.parse(f"def f({parameters}): ...").body[0]
    assert isinstance(definition, ast.FunctionDef)
    given, kinds = definition.args, inspect.Parameter

    def parameter(node: ast.arg, kind: Any, default: ast.expr | None = None) -> inspect.Parameter:
        reader = _READERS[ast.unparse(node.annotation) if node.annotation else ""]
        value = ast.literal_eval(default) if default else kinds.empty
        return inspect.Parameter(node.arg, kind, default=value, annotation=reader)

    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    fixed = [
        parameter(a, kinds.POSITIONAL_OR_KEYWORD, d)
        for a, d in zip(given.args, defaults, strict=True)
    ]
    rest = [parameter(given.vararg, kinds.VAR_POSITIONAL)] if given.vararg else []
    return inspect.Signature(fixed + rest)


def _as_lambda(function: Callable[..., Any]) -> Lambda:
    count = len(inspect.signature(function).parameters)
    if not 1 <= count <= 3:
        raise ValueError(f"{function!r} must take one, two or three columns.")
    parameters = tuple(Attribute.new("", VOID) for _ in range(count))
    body = function(*map(Column, parameters))
    if not isinstance(body, HoldsExpression):
        raise ValueError(f"{function!r} must return a Column, and returned {body!r}.")
    return Lambda(parameters, body.__expression__)


def _through_entry(
    name: str, signature: inspect.Signature, /, *arguments: Any, **named: Any
) -> Column:
    try:
        bound = signature.bind(*arguments, **named)
    except TypeError as error:
        raise TypeError(f"{name}({', '.join(signature.parameters)}): {error}") from None
    bound.apply_defaults()
    given = [(signature.parameters[key], value) for key, value in bound.arguments.items()]
    while given and given[-1][1] is None and given[-1][0].default is None:
        given.pop()
    expressions: list[Expression] = []
    for parameter, value in given:
        for one in flattened(value) if parameter.kind is parameter.VAR_POSITIONAL else [value]:
            is_function = callable(one) and parameter.annotation is not Option
            expressions.append(_as_lambda(one) if is_function else parameter.annotation(one))
    return Column(Call(name, tuple(expressions)))
