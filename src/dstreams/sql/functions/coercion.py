"""The casts that Spark makes unasked."""

from collections.abc import Sequence

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.functions.casts import WIDENING


def coerce(context: Context, value: Typed, kind: t.DataType) -> Typed:
    return context.cast(value, kind)


def common_type(context: Context, kinds: Sequence[t.DataType]) -> t.DataType:
    known = {kind for kind in kinds if kind != t.VOID} or {t.VOID}
    if len(known) == 1:
        return known.pop()
    if not known <= set(WIDENING):
        raise not_in_dstreams(f"a common type for {[kind.simpleString() for kind in kinds]}")
    return max(known, key=WIDENING.index)
