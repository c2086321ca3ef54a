"""The table of functions. `pyspark.sql.functions` and SQL text are both made from it.

Each module in sql/functions/ adds its family with the decorators here. An entry is called with
the `Context` and its arguments: a `Typed` for each value, the content of an `Option`, and a
`Lambda` as it is.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, Literal, TypeVar

from dstreams.sql.errors import AnalysisException
from dstreams.sql.expressions import Call, Expression
from dstreams.sql.types import DataType

Kind = Literal["scalar", "aggregate", "window", "generator"]
Build = TypeVar("Build", bound=Callable[..., Any])
Form = TypeVar("Form", bound=Callable[..., Any])


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Kind
    build: Callable[..., Any]
    py: str | None
    takes: Sequence[DataType | None]
    own_nulls: bool
    lazy: bool
    varies: bool
    outer: bool
    internal: bool

    @cached_property
    def arity(self) -> range:
        parameters = list(inspect.signature(self.build).parameters.values())[1:]
        fixed = [one for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
        is_open = any(one.kind is one.VAR_POSITIONAL for one in parameters)
        least = sum(one.default is one.empty for one in fixed)
        return range(least, 1 << 30 if is_open else len(fixed) + 1)


_entries: dict[str, Entry] = {}
_forms: dict[str, Callable[..., Any]] = {}
_type_rules: dict[str, Callable[..., Any]] = {}


def _enter(
    kind: Kind,
    *names: str,
    py: str | None = None,
    takes: Sequence[DataType | None] = (),
    own_nulls: bool = False,
    lazy: bool = False,
    varies: bool = False,
    outer: bool = False,
    internal: bool = False,
) -> Callable[[Build], Build]:
    """Add a function under each of its names. `context.function` is the name that was used.

    py: its parameters in `pyspark.sql.functions`, as in "str, pattern:lit, limit:lit=-1" or
        "*cols", or None if only SQL text has it. Text names a column, unless the parameter is
        marked `:lit`. One marked `:option` becomes an `Option`, and a Python function a `Lambda`.
        An argument that is left at a default of None is not passed.
    takes: the types that the arguments are coerced to. None leaves one alone, and the last
        stands for any further arguments of a function that has `*arguments`.
    own_nulls: the result's `nullable` is final. Otherwise it is also nullable if an argument is.
    lazy: it is given expressions, and compiles each under the condition that reaches it. It
        sets its result's name and `nullable` itself.
    varies: the result does not follow from the arguments, so it is never folded to a constant.
    outer: a generator that gives one row of nulls where it would give none.
    internal: users cannot call it by this name, and the docs do not list it.
    """

    def add(build: Build) -> Build:
        for name in names:
            if name in _entries:
                raise ValueError(f"The function {name} is in the table twice.")
            flags = (own_nulls, lazy, varies, outer, internal)
            _entries[name] = Entry(name, kind, build, py, takes, *flags)
        return build

    return add


# Returns a `Typed`.
scalar = partial(_enter, "scalar")
# Returns an `Aggregation`.
aggregate = partial(_enter, "aggregate")
# Returns a `Typed`, made with `context.rows`.
window_function = partial(_enter, "window")
# Returns a `Typed` array of structs. Each struct becomes a row, and its fields the columns.
generator = partial(_enter, "generator")


def python_form(*names: str) -> Callable[[Form], Form]:
    """Add a name to `pyspark.sql.functions` that `py` cannot describe.

    It is called with what the user gave, each `Column` as its expression. If it returns an
    expression, the user gets a `Column`. `as_column` and `as_literal` read the arguments.
    """

    def add(form: Form) -> Form:
        _forms.update(dict.fromkeys(names, form))
        return form

    return add


def type_rule(rule: Form) -> Form:
    """Add the rule behind the `Context` method of its name, which all functions share."""
    _type_rules[rule.__name__] = rule
    return rule


@cache
def _load() -> None:
    package = importlib.import_module("dstreams.sql.functions")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")


def entries() -> dict[str, Entry]:
    _load()
    return _entries


def python_forms() -> dict[str, Callable[..., Any]]:
    _load()
    return _forms


def type_rules() -> dict[str, Callable[..., Any]]:
    _load()
    return _type_rules


def look_up(name: str) -> Entry:
    if (entry := entries().get(name)) is None:
        raise AnalysisException(
            f"[UNRESOLVED_ROUTINE] dstreams has no function `{name}`. docs/sql.md lists those "
            "that it has. Write any other as a udf."
        )
    return entry


def kind_of(expression: Expression) -> Kind | None:
    entry = entries().get(expression.name) if isinstance(expression, Call) else None
    return entry.kind if entry else None
