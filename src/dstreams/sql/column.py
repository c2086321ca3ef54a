"""`Column`: an expression, as a user builds it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from dstreams.sql.arguments import HoldsExpression, as_literal
from dstreams.sql.expressions import Alias, Call, Expression, Option, Over, SortOrder, call
from dstreams.sql.types import as_type

if TYPE_CHECKING:
    from dstreams.sql.window import WindowSpec


def _method(name: str) -> Callable[..., "Column"]:
    def apply(self: "Column", *others: Any) -> "Column":
        return Column(call(name, *map(as_literal, (self, *others))))

    return apply


def _binary(name: str) -> Callable[..., "Column"]:
    return lambda self, other: _method(name)(self, other)


def _reflected(name: str) -> Callable[["Column", Any], "Column"]:
    return lambda self, other: _method(name)(other, self)


def _sorted(is_descending: bool, nulls_last: bool) -> Callable[["Column"], "Column"]:
    return lambda self: Column(SortOrder(self.__expression__, is_descending, nulls_last))


class Column(HoldsExpression):
    __add__, __radd__ = _binary("+"), _reflected("+")
    __sub__, __rsub__ = _binary("-"), _reflected("-")
    __mul__, __rmul__ = _binary("*"), _reflected("*")
    __truediv__, __rtruediv__ = _binary("/"), _reflected("/")
    __mod__, __rmod__ = _binary("%"), _reflected("%")
    __pow__, __rpow__ = _binary("power"), _reflected("power")
    __and__ = __rand__ = _binary("and")
    __or__ = __ror__ = _binary("or")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __neg__, __invert__ = _method("negative"), _method("not")

    eqNullSafe = _binary("<=>")
    bitwiseAND, bitwiseOR, bitwiseXOR = _binary("&"), _binary("|"), _binary("^")
    isNull, isNotNull, isNaN = _method("isnull"), _method("isnotnull"), _method("isnan")
    contains, startswith, endswith = map(_binary, ("contains", "startswith", "endswith"))
    like, ilike, rlike = _binary("like"), _binary("ilike"), _binary("rlike")

    asc = asc_nulls_first = _sorted(is_descending=False, nulls_last=False)
    asc_nulls_last = _sorted(is_descending=False, nulls_last=True)
    desc = desc_nulls_last = _sorted(is_descending=True, nulls_last=True)
    desc_nulls_first = _sorted(is_descending=True, nulls_last=False)

    def __eq__(self, other: object) -> "Column":  # type: ignore[override]
        return _method("=")(self, other)

    def __ne__(self, other: object) -> "Column":  # type: ignore[override]
        return ~(self == other)

    __hash__ = object.__hash__

    def getItem(self, key: Any) -> "Column":
        return _method("field")(self, key)

    def getField(self, name: Any) -> "Column":
        return self.getItem(name)

    def __getitem__(self, key: Any) -> "Column":
        if not isinstance(key, slice):
            return self.getItem(key)
        if key.step is not None:
            raise ValueError("A slice of a Column cannot have a step.")
        return self.substr(key.start, key.stop)

    def __getattr__(self, name: str) -> "Column":
        if name.startswith("__"):
            raise AttributeError(name)
        return self.getItem(name)

    def withField(self, fieldName: str, col: "Column") -> "Column":
        if not isinstance(fieldName, str) or not isinstance(col, Column):
            raise TypeError("withField needs the name of a field, and a Column.")
        return Column(call("with_field", as_literal(self), Option(fieldName), as_literal(col)))

    def dropFields(self, *fieldNames: str) -> "Column":
        return Column(call("drop_fields", as_literal(self), Option(fieldNames)))

    def substr(self, startPos: "int | Column", length: "int | Column") -> "Column":
        if type(startPos) is not type(length) or not isinstance(startPos, int | Column):
            raise TypeError("substr needs two integers, or two Columns.")
        return _method("substr")(self, startPos, length)

    def isin(self, *cols: Any) -> "Column":
        is_collection = len(cols) == 1 and isinstance(cols[0], list | set | tuple)
        return _method("in")(self, *(cols[0] if is_collection else cols))

    def between(self, lowerBound: Any, upperBound: Any) -> "Column":
        within: Column = (self >= lowerBound) & (self <= upperBound)
        return within

    def alias(self, *alias: str, metadata: dict[str, Any] | None = None) -> "Column":
        if not alias or not all(isinstance(name, str) for name in alias):
            raise TypeError(f"alias needs one or more names, and was given {alias!r}.")
        inner = self.__expression__
        return Column(Alias(inner.child if isinstance(inner, Alias) else inner, alias, metadata))

    name = alias

    def cast(self, dataType: Any) -> "Column":
        return _method("cast")(self, Option(as_type(dataType)))

    astype = cast

    def try_cast(self, dataType: Any) -> "Column":
        return _method("try_cast")(self, Option(as_type(dataType)))

    def when(self, condition: "Column", value: Any) -> "Column":
        if not isinstance(condition, Column):
            raise TypeError(f"when needs a Column as its condition, not {condition!r}.")
        return Column(call("when", *self._branches(), as_literal(condition), as_literal(value)))

    def otherwise(self, value: Any) -> "Column":
        return Column(call("when", *self._branches(), as_literal(value)))

    def over(self, window: "WindowSpec") -> "Column":
        from dstreams.sql.window import WindowSpec

        if not isinstance(window, WindowSpec):
            raise TypeError(f"over needs a window such as Window.partitionBy(...), not {window!r}.")
        return Column(Over(self.__expression__, window.partition, window.order, window.bounds))

    def transform(self, f: Callable[["Column"], "Column"]) -> "Column":
        return f(self)

    def __bool__(self) -> NoReturn:
        raise ValueError("A Column is not true or false. Combine conditions with &, | and ~.")

    def __iter__(self) -> NoReturn:
        raise TypeError("A Column cannot be iterated.")

    def __contains__(self, item: object) -> NoReturn:
        raise ValueError("`in` cannot look into a Column. Use contains or array_contains.")

    def __repr__(self) -> str:
        from dstreams.sql.display import expression_text

        return f"Column<'{expression_text(self.__expression__)}'>"

    def _branches(self) -> tuple[Expression, ...]:
        match self.__expression__:
            case Call("when", branches) if len(branches) % 2 == 0:
                return branches
        raise ValueError("when and otherwise can only follow when.")
