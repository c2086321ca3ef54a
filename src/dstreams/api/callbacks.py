"""How a stream calls a user's function on the driver, and prints a batch."""

import inspect
from collections.abc import Callable
from typing import Any

from dstreams.engine.outages import retry_outages
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.rdd import RDD
from dstreams.streaming.graph import Batch

_RULE = "-" * 43


def print_batch(batch: Batch, lines: list[str]) -> None:
    print("\n".join([_RULE, f"Time: {batch.datetime}", _RULE, *lines, ""]), flush=True)


def with_optional_time(function: Callable[..., Any], inputs: int) -> Callable[..., Any]:
    """Adapt a user's function, which takes the batch time first if it has a parameter to spare.

    It is called again for as long as it raises `OutageError`.
    """
    try:
        parameters = list(inspect.signature(checked_function(function)).parameters.values())
    except ValueError:  # A builtin, such as print.
        parameters = []
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [p for p in positional if p.default is p.empty]
    if len(required) > inputs or (len(positional) > inputs and len(required) != inputs):
        return lambda batch, *made: retry_outages(lambda: function(batch.datetime, *made))
    return lambda batch, *made: retry_outages(lambda: function(*made))


def returning_rdd(function: Callable[..., Any]) -> Callable[..., RDD | None]:
    def call(batch: Batch, *rdds: RDD) -> RDD | None:
        result = function(batch, *rdds)
        if result is not None and not isinstance(result, RDD):
            raise TypeError(
                f"The function of transform must return an RDD, not {type(result).__name__}. "
                "Wrap records in sc.parallelize(), or use foreachRDD for an output."
            )
        return result

    return call
