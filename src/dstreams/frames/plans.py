"""Whether a function on frames may run chunk by chunk, judged by Polars' own streaming plan.

That plan gives each step that looks across rows (a sum, a shift, a window) a node of its own, so
the nodes that remain, listed below, hold only what Polars itself runs on arbitrary pieces.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

_NODE = re.compile(r'^(\d+) \[label="((?:[^"\\]|\\.)*)"', re.MULTILINE)
_EDGE = re.compile(r"^(\d+) -> (\d+);$", re.MULTILINE)
_STREAM = "streaming-python-scan"
_STREAM_NAME = "the batch of a frame stream"
_ROW_WISE = re.compile(
    r"(in-memory-source|select|with-columns|filter|cross-join|semi-join|anti-join)(\\n.*)?"
    r"|map\\n(EXPLODE|UNNEST) .*"
    r"|equi-join\\n.*\\nhow: (INNER|LEFT)(\\njoin-nulls)?"
)
# Polars calls this elementwise, but a seeded generator starts over in every chunk.
_RANDOM = re.compile(r"\.(sample|shuffle)\w*\(")
# Each process numbers the values of a Categorical in the order that it meets them.
_CODES = re.compile(r"\.(to_physical|cat\.physical|cat\.to)\(")


def is_row_wise(function: Callable[[pl.LazyFrame], pl.LazyFrame], schema: pl.Schema) -> bool:
    """True only if applying `function` to each chunk gives the rows it gives for the whole."""
    plan = _streaming_plan(function, schema)
    labels = dict(_NODE.findall(plan))
    streams = [node for node, label in labels.items() if label == _STREAM]
    others = [label for label in labels.values() if label != _STREAM]
    if len(streams) != 1 or not all(
        _ROW_WISE.fullmatch(x) and not _RANDOM.search(x) for x in others
    ):
        return False
    if _CODES.search(plan) and _has_categorical(schema, plan):
        return False
    edges = _EDGE.findall(plan)
    consumer = dict(edges)
    left_input = {target: source for source, target in reversed(edges)}
    node = streams[0]
    while node in consumer and left_input[consumer[node]] == node:
        node = consumer[node]
    # Reaching the root shows that the stream is the left side of every join on the way.
    return node not in consumer


def _has_categorical(schema: pl.Schema, plan: str) -> bool:
    """Whether one comes in, is made on the way, or may be in a static frame."""
    is_joined = "in-memory-source" in plan
    return is_joined or "Categorical" in f"{schema.dtypes()} {plan}"


def _streaming_plan(function: Callable[[pl.LazyFrame], pl.LazyFrame], schema: pl.Schema) -> str:
    """The plan in Graphviz's notation, or "" if the function does more than describe one."""
    was_read = False

    def read(*_: Any) -> Iterator[pl.DataFrame]:
        nonlocal was_read
        was_read = True
        yield pl.DataFrame(schema=schema)

    # Not an empty frame, for which Polars knows the length and drops steps such as a sort.
    stream = register_io_source(read, schema=schema, explain_name=_STREAM_NAME)
    try:
        result = function(stream)
        # The graph does not tell this source from another that is written in Python.
        if _STREAM_NAME not in result.explain(optimized=False):
            return ""
        plan = result.show_graph(
            raw_output=True,
            engine="streaming",
            plan_stage="physical",
            optimizations=pl.QueryOptFlags.none(),
        )
    except (Exception, pl.exceptions.PanicException):
        # If the function is at fault, it fails again on the batch, where the user sees it.
        return ""
    # A function that collects its input may have built what it saw into the plan.
    return "" if was_read or plan is None else plan
