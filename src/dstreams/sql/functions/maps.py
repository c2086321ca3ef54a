"""Functions of maps."""

from typing import Any

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.arguments import as_column, flattened
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import AnalysisException, SparkRuntimeException
from dstreams.sql.expressions import Call, Expression
from dstreams.sql.functions.arrays import zipped
from dstreams.sql.functions.strings import unless_null
from dstreams.sql.nested import array_type, checked_map, map_type, mismatch, sort_key, unified
from dstreams.sql.table import python_form, scalar
from dstreams.sql.values import entry_type


@scalar("map", own_nulls=True)
def map_(context: Context, *parts: Typed) -> Typed:
    if len(parts) % 2:
        raise AnalysisException("[WRONG_NUM_ARGS] A map needs a value after each key.")
    if not parts:
        return context.constant([], t.MapType(t.VOID, t.VOID, valueContainsNull=False))
    keys, values = unified(context, parts[::2]), unified(context, parts[1::2])
    kind = t.MapType(keys[0].type, values[0].type, any(value.nullable for value in values))
    pairs = zip(keys, values, strict=True)
    entries = pl.list([pl.struct(key=key.expr, value=value.expr) for key, value in pairs])
    known = {sort_key(key.value) for key in keys if key.is_constant and key.value is not None}
    if len(known) == len(keys) and isinstance(kind.keyType, t.AtomicType):
        return Typed(entries, kind)
    return checked_map(context, entries, kind)


@python_form("create_map")
def create_map(*cols: Any) -> Expression:
    return Call("map", tuple(map(as_column, flattened(cols))))


def _uneven(keys: int, values: int) -> Exception:
    return SparkRuntimeException(f"A map cannot be made of {keys} keys and {values} values.")


@scalar("map_from_arrays", py="col1, col2")
def map_from_arrays(context: Context, keys: Typed, values: Typed) -> Typed:
    held = array_type(context, values)
    kind = t.MapType(array_type(context, keys).elementType, held.elementType, held.containsNull)
    lists = [context.once(unless_null(one.expr, keys, values)) for one in (keys, values)]
    one, other = (items.list.len() for items in lists)
    lists[0] = context.check(lists[0], one != other, _uneven, one, other)
    return checked_map(context, zipped(context, lists, entry_type(kind)), kind)


@scalar("map_from_entries", py="col")
def map_from_entries(context: Context, entries: Typed) -> Typed:
    array, entry = array_type(context, entries), pl.element()
    if not isinstance(array.elementType, t.StructType) or len(array.elementType) != 2:
        raise mismatch(context, "an array of structs of a key and a value", entries)
    key, value = array.elementType
    kind = t.MapType(key.dataType, value.dataType, value.nullable)
    renamed = entries.expr.list.eval(entry.struct.rename_fields(["key", "value"]))
    is_whole = entries.expr.list.eval(entry.is_not_null()).list.all()
    checked = checked_map(context, pl.when(is_whole).then(renamed), kind)
    return Typed(checked.expr, kind, array.containsNull)


@scalar("map_entries", py="col")
def map_entries(context: Context, entries: Typed) -> Typed:
    return Typed(entries.expr, t.ArrayType(entry_type(map_type(context, entries)), False))


@scalar("map_keys", py="col")
def map_keys(context: Context, entries: Typed) -> Typed:
    kind = t.ArrayType(map_type(context, entries).keyType)
    return Typed(entries.expr.list.eval(pl.element().struct.field("key")), kind)


@scalar("map_values", py="col")
def map_values(context: Context, entries: Typed) -> Typed:
    kind = t.ArrayType(map_type(context, entries).valueType)
    return Typed(entries.expr.list.eval(pl.element().struct.field("value")), kind)


@scalar("map_contains_key", py="col, value:lit")
def map_contains_key(context: Context, entries: Typed, key: Typed) -> Typed:
    found = context.call("array_contains", context.call("map_keys", entries), key)
    return Typed(found.expr, t.BOOLEAN, nullable=True)


@scalar("map_concat", py="*cols")
def map_concat(context: Context, *maps: Typed) -> Typed:
    if not maps:
        return context.constant([], t.MapType(t.STRING, t.STRING))
    alike = unified(context, maps)
    entries = pl.concat_list([context.once(one.expr) for one in alike])
    return checked_map(context, unless_null(entries, *maps), map_type(context, alike[0]))
