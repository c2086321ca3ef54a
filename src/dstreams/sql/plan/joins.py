"""Joins two frames that are in memory."""

import polars as pl

from dstreams.sql.compiler import run
from dstreams.sql.expressions import Attribute
from dstreams.sql.plan.nodes import Attributes, Filter, Join, Plan
from dstreams.sql.plan.rowwise import Steps, only
from dstreams.sql.types import LONG

_LEFT, _RIGHT = "#left", "#right"
_PLACES = Attribute(_LEFT, "", LONG), Attribute(_RIGHT, "", LONG)
_MOST_PAIRS = 1 << 21


def joined(node: Join, left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    keys = [column.key for column in node.output]
    if node.left_keys and node.condition is None and node.how != "mark":
        return run(only(_on_keys(node, left, right, node.how), keys))
    left, right = left.with_row_index(_LEFT), right.with_row_index(_RIGHT)
    if node.how in ("semi", "anti", "mark"):
        has_match = _has_match(node, left, right)
        if node.how == "mark":
            return left.with_columns(has_match.alias(keys[-1])).select(keys)
        return run(only(left.lazy().filter(has_match == (node.how == "semi")), keys))
    parts = [pairs := _pairs(node, left, right)]
    if node.how in ("left", "full"):
        parts.append(left.join(pairs, on=_LEFT, how="anti"))
    if node.how in ("right", "full"):
        parts.append(right.join(pairs, on=_RIGHT, how="anti"))
    rows = pl.concat(parts, how="diagonal").lazy()
    order = _RIGHT if node.how == "right" else _LEFT
    return run(only(rows.sort(order, nulls_last=True, maintain_order=True), keys))


def _on_keys(node: Join, left: pl.DataFrame, right: pl.DataFrame, how: str) -> pl.LazyFrame:
    def keyed(frame: pl.DataFrame, keys: Attributes) -> pl.LazyFrame:
        # In a struct, a null is a value like any other.
        values = (
            pl.struct(value=key.key) if is_safe else pl.col(key.key)
            for key, is_safe in zip(keys, node.null_safe, strict=True)
        )
        return frame.lazy().with_columns(**dict(zip(names, values, strict=True)))

    names = [f"#key{place}" for place in range(len(node.left_keys))]
    return keyed(left, node.left_keys).join(
        keyed(right, node.right_keys),
        on=names,
        how=how,  # type: ignore[arg-type]
        maintain_order="right_left" if how == "right" else "left_right",
    )


def _has_match(node: Join, left: pl.DataFrame, right: pl.DataFrame) -> pl.Expr:
    if node.condition is not None:
        matched = _pairs(node, left, right)
    elif node.left_keys:
        matched = run(_on_keys(node, left, right, "semi").select(_LEFT))
    else:
        matched = left if right.height else left.clear()
    return pl.col(_LEFT).is_in(matched[_LEFT].implode())


def _pairs(node: Join, left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    """The rows that match. Candidates are made a slice at a time, since few of them may stay."""
    most_matches = right.height
    if node.left_keys and right.height:
        counts = right.group_by({key.key for key in node.right_keys}).len("#rows")["#rows"]
        most_matches = counts.sort()[-1]
    columns = (*node.left.output, *node.right.output)
    steps = Steps()
    if node.condition is not None:
        steps = Steps((Filter((*columns, *_PLACES), Plan(columns), node.options, node.condition),))
    parts = []
    size = max(1, _MOST_PAIRS // max(1, most_matches))
    for part in left.iter_slices(size) if left.height else [left]:
        if node.left_keys:
            candidates = _on_keys(node, part, right, "inner")
        else:
            candidates = part.lazy().join(right.lazy(), how="cross", maintain_order="left_right")
        parts.append(steps.run(candidates))
    return pl.concat(parts)
