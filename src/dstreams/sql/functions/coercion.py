"""The casts that Spark adds unasked. They differ between its two modes, above all for strings."""

from collections.abc import Sequence

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import AnalysisException, type_mismatch
from dstreams.sql.expressions import Literal
from dstreams.sql.table import type_rule
from dstreams.sql.types import MOST_DIGITS

TIMES = (t.DateType, t.TimestampNTZType, t.TimestampType)
INTERVALS = (t.DayTimeIntervalType, t.YearMonthIntervalType)
FLOATS = (t.FloatType, t.DoubleType)
# Each is wider than those before it.
_NUMBERS: tuple[t.DataType, ...] = (t.BYTE, t.SHORT, t.INT, t.LONG, t.FLOAT, t.DOUBLE)
_DECIMALS = dict(zip(_NUMBERS, [(3, 0), (5, 0), (10, 0), (20, 0), (14, 7), (30, 15)], strict=True))


def decimal_for(kind: t.DataType) -> t.DecimalType:
    return kind if isinstance(kind, t.DecimalType) else t.DecimalType(*_DECIMALS[kind])


def wrong_types(context: Context, *values: Typed) -> AnalysisException:
    given = " and ".join(f"{value.name} ({value.type.simpleString()})" for value in values)
    return type_mismatch(f"`{context.function}` cannot take {given}. Add a cast.")


@type_rule
def coerce(context: Context, value: Typed, kind: t.DataType) -> Typed:
    if not _is_implicit(value.type, kind, context.ansi):
        raise type_mismatch(
            f"{context.function or 'The query'} needs {kind.simpleString()} where it has "
            f"{value.name}, which is {value.type.simpleString()}."
        )
    return context.cast(value, kind)


def _is_implicit(source: t.DataType, target: t.DataType, ansi: bool) -> bool:
    match source, target:
        case (t.NullType(), _) | (t.NumericType(), t.NumericType()):
            return True
        case t.AtomicType(), t.StringType():
            return True
        case t.StringType(), t.AtomicType():
            return ansi or isinstance(target, (t.NumericType, t.BinaryType, *TIMES))
        case t.ArrayType(), t.ArrayType():
            return _is_implicit(source.elementType, target.elementType, ansi)
        case t.MapType(), t.MapType():
            keys = _is_implicit(source.keyType, target.keyType, ansi)
            return keys and _is_implicit(source.valueType, target.valueType, ansi)
    if isinstance(source, INTERVALS):
        return type(source) is type(target)
    is_time = isinstance(source, TIMES) and isinstance(target, TIMES)
    return is_time or source.simpleString() == target.simpleString()


def as_number(context: Context, value: Typed) -> Typed:
    """For an argument that may be any number. A string or a null becomes a double."""
    return value if isinstance(value.type, t.NumericType) else context.coerce(value, t.DOUBLE)


def _wider_number(one: t.DataType, other: t.DataType, ansi: bool) -> t.DataType:
    if isinstance(one, t.DecimalType) or isinstance(other, t.DecimalType):
        if isinstance(one, FLOATS) or isinstance(other, FLOATS):
            return t.DOUBLE
        sides = decimal_for(one), decimal_for(other)
        whole = max(side.precision - side.scale for side in sides)
        scale = min(max(side.scale for side in sides), MOST_DIGITS - whole)
        return t.DecimalType(whole + scale, scale)
    wider = max(one, other, key=_NUMBERS.index)
    return t.DOUBLE if ansi and wider == t.FLOAT else wider


def _with_string(other: t.DataType, ansi: bool) -> t.DataType | None:
    if not ansi:
        is_text = isinstance(other, t.AtomicType) and other not in (t.BOOLEAN, t.BINARY)
        return t.STRING if is_text else None
    if isinstance(other, t.NumericType):
        return t.LONG if isinstance(other, t.IntegralType) else t.DOUBLE
    return other if isinstance(other, t.AtomicType) and not isinstance(other, INTERVALS) else None


def may_give_null(source: t.DataType, target: t.DataType) -> bool:
    """Whether Spark marks the cast as nullable, which it does in both modes."""
    if source in (t.VOID, target) or target == t.STRING:
        return False
    if source == t.STRING:
        return target != t.BINARY
    if t.DATE in (source, target):
        return t.TIMESTAMP not in (source, target)
    if isinstance(target, t.DecimalType):
        if not isinstance(source, t.IntegralType | t.DecimalType):
            return source != t.BOOLEAN or target.precision == target.scale
        given = decimal_for(source)
        room = target.precision - target.scale - (given.precision - given.scale)
        return room < 0 or (room == 0 and target.scale < given.scale)
    if source == t.TIMESTAMP:
        return target in (t.BYTE, t.SHORT, t.INT)
    if target == t.TIMESTAMP:
        return isinstance(source, FLOATS)
    return isinstance(source, t.FractionalType) and isinstance(target, t.IntegralType)


def wider_type(
    one: t.DataType, other: t.DataType, ansi: bool, strings: bool = True
) -> t.DataType | None:
    """A type that holds both. Without `strings`, a string goes only with another."""

    def part(a: t.DataType, b: t.DataType, nullable: bool) -> tuple[t.DataType, bool]:
        if (kind := wider_type(a, b, ansi, strings)) is None:
            raise LookupError
        return kind, nullable or may_give_null(a, kind) or may_give_null(b, kind)

    if one == other or t.VOID in (one, other):
        return other if one == t.VOID else one
    if t.STRING in (one, other):
        return _with_string(other if one == t.STRING else one, ansi) if strings else None
    if isinstance(one, TIMES) and isinstance(other, TIMES):
        return max(one, other, key=lambda kind: TIMES.index(type(kind)))
    if isinstance(one, INTERVALS) and isinstance(other, INTERVALS) and type(one) is type(other):
        return type(one)(min(one.startField, other.startField), max(one.endField, other.endField))
    try:
        match one, other:
            case t.NumericType(), t.NumericType():
                return _wider_number(one, other, ansi)
            case t.ArrayType(a, a_nulls), t.ArrayType(b, b_nulls):
                return t.ArrayType(*part(a, b, a_nulls or b_nulls))
            case t.MapType(a_key, a, a_nulls), t.MapType(b_key, b, b_nulls):
                key, has_nulls = part(a_key, b_key, False)
                return None if has_nulls else t.MapType(key, *part(a, b, a_nulls or b_nulls))
            case t.StructType(), t.StructType() if _folded_names(one) == _folded_names(other):
                return t.StructType([
                    t.StructField(a.name, *part(a.dataType, b.dataType, a.nullable or b.nullable))
                    for a, b in zip(one, other, strict=True)
                ])  # fmt: skip
    except LookupError:
        pass
    return None


def _folded_names(kind: t.StructType) -> list[str]:
    return [name.lower() for name in kind.names]


@type_rule
def common_type(context: Context, kinds: Sequence[t.DataType], strings: bool = True) -> t.DataType:
    # Strings go first, since they may join two types that have nothing else in common.
    ordered = kinds if context.ansi else sorted(kinds, key=lambda kind: kind != t.STRING)
    common: t.DataType | None = t.VOID
    for kind in ordered:
        common = None if common is None else wider_type(common, kind, context.ansi, strings)
    if common is None:
        names = ", ".join(kind.simpleString() for kind in kinds)
        raise type_mismatch(f"{context.function or 'The query'} cannot mix {names}. Add a cast.")
    return common


def beside_decimal(context: Context, value: Typed, other: Typed) -> Typed:
    """A whole number as the decimal that it is beside one. A literal has only its own digits."""
    if not isinstance(value.type, t.IntegralType) or not isinstance(other.type, t.DecimalType):
        return value
    if isinstance(value.source, Literal) and value.source.type == value.type != t.BYTE:
        return context.cast(value, t.DecimalType(len(str(abs(value.value or 0))), 0))
    return context.cast(value, decimal_for(value.type))


def comparable(context: Context, left: Typed, right: Typed) -> tuple[Typed, Typed]:
    """The two sides of a comparison, as one type."""
    left, right = beside_decimal(context, left, right), beside_decimal(context, right, left)
    kind = wider_type(left.type, right.type, context.ansi, isinstance(left.type, t.AtomicType))
    other = right.type if left.type == t.STRING else left.type
    if t.STRING in (left.type, right.type) and isinstance(other, t.AtomicType) and not context.ansi:
        kind = t.DOUBLE if isinstance(other, t.DecimalType) else other
    if kind is None and _is_same_shape(left.type, right.type):
        kind = nullable_type(left.type)
    if kind is None or not is_ordered(kind):
        raise wrong_types(context, left, right)
    kind = t.BOOLEAN if kind == t.VOID else kind
    return context.cast(left, kind), context.cast(right, kind)


def _is_same_shape(one: t.DataType, other: t.DataType) -> bool:
    """Whether they differ only in the names of fields."""
    if isinstance(one, t.StructType) and isinstance(other, t.StructType):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(
            _is_same_shape(a.dataType, b.dataType) for a, b in pairs
        )
    return one.simpleString() == other.simpleString()


def nullable_type(kind: t.DataType) -> t.DataType:
    """The type with nulls allowed in all its parts."""
    match kind:
        case t.ArrayType():
            return t.ArrayType(nullable_type(kind.elementType))
        case t.MapType():
            return t.MapType(nullable_type(kind.keyType), nullable_type(kind.valueType))
        case t.StructType():
            return t.StructType([t.StructField(f.name, nullable_type(f.dataType)) for f in kind])
    return kind


def is_ordered(kind: t.DataType) -> bool:
    match kind:
        case t.ArrayType():
            return is_ordered(kind.elementType)
        case t.StructType():
            return all(is_ordered(field.dataType) for field in kind)
    return isinstance(kind, t.AtomicType | t.NullType)
