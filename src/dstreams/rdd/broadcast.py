"""Read-only values that each worker receives once."""

from typing import Any, Generic

from dstreams.engine.closures import Blob
from dstreams.pipeline.steps import constant_property
from dstreams.rdd.typevars import T


class Broadcast(Generic[T]):
    """Made by `SparkContext.broadcast`. The workers' copies go when the driver drops it."""

    def __init__(self, blob: Blob) -> None:
        self._blob: Blob | None = blob

    @constant_property
    def value(self) -> T:
        value: T = self._live_blob().shared
        return value

    def unpersist(self, blocking: bool = False) -> None:
        """Let the workers drop their copies once no RDD made so far can need them."""
        blob = self._live_blob()
        self._blob = Blob(blob.data, blob.needs)

    def destroy(self, blocking: bool = False) -> None:
        """Drop the value for good."""
        self._blob = None
        vars(self).pop("value", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Broadcast, (self._live_blob(),)

    def _live_blob(self) -> Blob:
        if self._blob is None:
            raise ValueError("This broadcast was destroyed. Call unpersist() to keep it usable.")
        return self._blob
