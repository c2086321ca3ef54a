"""Builds the nodes that make `Frames` of RDDs and of state."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import polars as pl

from dstreams.frames.schema import as_schema
from dstreams.operators.frames import Frames
from dstreams.operators.stateful import Stateful
from dstreams.streaming.graph import Derived, StreamNode

T = TypeVar("T")


def of_rows(parent: StreamNode, schema: Any) -> StreamNode:
    columns = as_schema(schema)
    return Derived([parent], lambda _, rows: Frames.of_rows(rows, columns))


def of_input(parent: StreamNode, schema: pl.Schema) -> StreamNode:
    return Derived([parent], lambda _, rdd: Frames(rdd, schema))


def of_state(state: Stateful, schema_of: Callable[..., pl.Schema]) -> StreamNode:
    """The frames that a rule emits. `schema_of` is given the `Frames` of each parent."""
    parents = [state.emitted(), *state.parents]
    return Derived(parents, lambda _, emitted, *inputs: Frames(emitted, schema_of(*inputs)))


def once_per_schema(plan: Callable[[pl.Schema], T]) -> Callable[[Frames], T]:
    """Call `plan` again only when a batch's schema differs from the one before."""

    @lru_cache(maxsize=1)
    def cached(columns: tuple[Any, ...]) -> T:
        return plan(pl.Schema(columns))

    return lambda frames: cached(tuple(frames.schema.items()))


def first_rows(frames: Frames, count: int) -> list[str]:
    """The lines that `pprint` shows."""
    head = frames.head(count + 1)
    with pl.Config(tbl_rows=count, tbl_hide_dataframe_shape=True):
        table = [str(head.head(count))] if head.height else []
    return [*table, "..."] if head.height > count else table


def column_names(names: str | Sequence[str]) -> list[str]:
    columns: list[Any] = [names] if isinstance(names, str) or callable(names) else list(names)
    if not all(isinstance(column, str) for column in columns):
        raise TypeError("A key takes names of columns. Compute one with mapFrames first.")
    return columns
