"""The primitives of a DStream, and its outputs.

The DStream class is a chain of subclasses, one for each topic, which ends in `dstream.py`.
"""

import inspect
import os
from collections.abc import Callable, Sequence
from datetime import datetime
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Self

from dstreams.connectors.files.text_sink import text_files_sink
from dstreams.durations import Duration, milliseconds
from dstreams.engine.outages import retry_outages
from dstreams.rdd.primitives import checked_count, checked_function
from dstreams.rdd.rdd import RDD
from dstreams.rdd.storage_level import StorageLevel
from dstreams.streaming.explanation import explain_streams
from dstreams.streaming.graph import Batch, Derived, Output, StreamNode
from dstreams.streaming.saving import SinkOutput
from dstreams.streaming.sink import Sink

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.api.dstream import DStream

_RULE = "-" * 43


class StreamBase:
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    _why_driver_only = "A task cannot use a DStream. Combine streams with join or transformWith."

    def __init__(self, ssc: "StreamingContext", template: StreamNode) -> None:
        self._ssc = ssc
        self._template = template
        self.is_cached = False
        self.is_checkpointed = False

    def context(self) -> "StreamingContext":
        return self._ssc

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a DStream exists only on the driver")

    def transform(self, func: Callable[..., RDD]) -> "DStream":
        """In each batch, call `func(rdd)` or `func(time, rdd)` on the driver. It returns an RDD."""
        return self._derive(_returning_rdd(with_optional_time(func, 1)))

    def transformWith(
        self, func: Callable[..., RDD], other: "StreamBase", keepSerializer: bool = False
    ) -> "DStream":
        """Like `transform`, with `func(rdd, other_rdd)` or `func(time, rdd, other_rdd)`."""
        return self._derive(_returning_rdd(with_optional_time(func, 2)), [other])

    def foreachRDD(self, func: Callable[..., object]) -> None:
        """In each batch, call `func(rdd)` or `func(time, rdd)` on the driver."""
        self._output(with_optional_time(func, 1))

    def pprint(self, num: int = 10) -> None:
        """Print the first records of each batch."""

        def show(batch: Batch, rdd: RDD) -> None:
            records = rdd.take(num + 1)
            print_batch(batch, [*map(str, records[:num]), *["..."][: len(records) > num]])

        self._output(show)

    def saveTo(self, sink: Sink, *, name: str | None = None) -> None:
        """Deliver each batch to a sink, such as `sinks.Files`, exactly once."""
        SinkOutput(self._template.graph, [self._template], sink, name)

    def saveAsTextFiles(self, prefix: str | os.PathLike[str], suffix: str | None = None) -> None:
        """Save each batch, exactly once, in a folder `prefix-TIME.suffix`."""
        self.saveTo(text_files_sink(os.fspath(prefix), suffix))

    def cache(self) -> Self:
        """Cache each batch, for a stream that several outputs read."""
        return self.persist(StorageLevel.MEMORY_ONLY)

    def persist(self, storageLevel: StorageLevel) -> Self:
        self._template.graph.check_open("cache() or persist()")
        self._template.afterwards.append(lambda batch, rdd: rdd.persist(storageLevel))
        self.is_cached = self._template.is_cached = True
        return self

    def checkpoint(self, interval: Duration) -> Self:
        """This often, store the batch and cut its lineage. State and windows never need it."""
        self._template.graph.check_open("checkpoint()")
        period = milliseconds(interval, "The checkpoint interval")

        def store(batch: Batch, rdd: RDD) -> None:
            if batch.is_multiple_of(period):
                rdd._store(batch.store)

        self._template.afterwards.append(store)
        self.is_checkpointed = True
        return self

    def slice(self, begin: datetime | float, end: datetime | float) -> list[RDD]:
        """The RDDs between two times, both included, as far back as `ssc.remember` keeps them."""
        first, last = (
            round(1000 * (t.timestamp() if isinstance(t, datetime) else t)) for t in (begin, end)
        )
        made = self._template.made.copy()
        return [rdd for time, rdd in made.items() if first - self._template.slide < time <= last]

    def explain(self) -> None:
        """Print a batch's stages, which of their steps are lifted, and why each other is not."""
        print(explain_streams(self._ssc.sparkContext, [self._template]))

    def _derive(
        self, function: Callable[..., RDD | None], others: Sequence["StreamBase"] = ()
    ) -> "DStream":
        for other in others:
            if not isinstance(other, StreamBase):
                raise TypeError(
                    f"Expected a DStream, not {type(other).__name__}. To combine a stream with an "
                    "RDD, use transform(lambda rdd: rdd.join(other))."
                )
        template = Derived([stream._template for stream in (self, *others)], function)
        template.takes_rdds = True
        return self._ssc._stream(template)

    def _each(self, method: Callable[..., RDD], *arguments: Any) -> "DStream":
        """Call an RDD method on each batch."""
        return self._derive(lambda batch, rdd: method(rdd, *arguments))

    def _output(self, function: Callable[[Batch, RDD], object]) -> None:
        Output([self._template], function)

    def _partitions(self, requested: int | None) -> int:
        default = self._ssc.sparkContext.defaultParallelism
        return default if requested is None else checked_count(requested)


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


def _returning_rdd(function: Callable[..., Any]) -> Callable[..., RDD | None]:
    def call(batch: Batch, *rdds: RDD) -> RDD | None:
        result = function(batch, *rdds)
        if result is not None and not isinstance(result, RDD):
            raise TypeError(
                f"The function of transform must return an RDD, not {type(result).__name__}. "
                "Wrap records in sc.parallelize(), or use foreachRDD for an output."
            )
        return result

    return call
