"""What a stream with no event time says when it is asked for one."""

from typing import Any

from dstreams.sites import calling_site


class Untimed:
    def windowAggregate(self, *arguments: Any, **options: Any) -> Any:
        raise _no_event_time()

    def dropDuplicates(self, *arguments: Any, **options: Any) -> Any:
        raise _no_event_time()

    def joinWithin(self, *arguments: Any, **options: Any) -> Any:
        raise _no_event_time()

    def lateRecords(self) -> Any:
        raise _no_event_time()


def _no_event_time() -> TypeError:
    return TypeError(
        f"{calling_site().operator} needs event time. Call withWatermark() before it, and after "
        "any union, transform, aggregate, rows() or toFrames()."
    )
