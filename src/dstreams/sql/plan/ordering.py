"""What depends on the order of a frame's rows: sorting, first rows of keys, and sessions."""

from collections.abc import Sequence

import polars as pl

from dstreams.sql.expressions import Attribute, SortOrder
from dstreams.sql.plan.aggregation import without_negative_zero
from dstreams.sql.plan.nodes import Attributes


def key_of(order: SortOrder) -> str:
    assert isinstance(order.child, Attribute)
    return order.child.key


def sorted_by(order: Sequence[SortOrder], frame: pl.DataFrame) -> pl.DataFrame:
    """Rows that sort equal keep their order."""
    firsts = {key_of(one): one for one in reversed(order)}
    used = [one for one in order if firsts[key_of(one)] is one]
    if not used:
        return frame
    return frame.sort(
        list(map(key_of, used)),
        descending=[one.is_descending for one in used],
        nulls_last=[one.nulls_last for one in used],
        maintain_order=True,
    )


def first_of_each(keys: Attributes, frame: pl.DataFrame) -> pl.DataFrame:
    if not keys:
        return frame.head(1)
    frame = frame.with_columns(without_negative_zero(pl.col(key.key), key.type) for key in keys)
    return frame.unique([key.key for key in keys], keep="first", maintain_order=True)


def differs_from_previous(keys: Sequence[str]) -> pl.Expr:
    is_first = pl.int_range(pl.len()) == 0
    return pl.any_horizontal(is_first, *(pl.col(k).ne_missing(pl.col(k).shift()) for k in keys))


def with_sessions(session: Attribute, others: Attributes, frame: pl.DataFrame) -> pl.DataFrame:
    """Each row's own window becomes that of its session."""
    frame = sorted_by([SortOrder(one) for one in (*others, session)], frame)
    start, end = (pl.col(session.key).struct.field(name) for name in ("start", "end"))
    is_new_key = differs_from_previous([one.key for one in others])
    reach = end.cum_max().over("#group").shift()
    return (
        frame.with_columns(is_new_key.cum_sum().alias("#group"))
        .with_columns((is_new_key | (start > reach)).cum_sum().alias("#group"))
        .with_columns(
            pl.struct(start.min().over("#group"), end.max().over("#group")).alias(session.key)
        )
        .drop("#group")
    )
