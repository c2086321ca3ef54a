"""What a streaming job needs from a source. The driver plans, and the workers read."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dstreams.rdd.context import SparkContext
from dstreams.rdd.dataset import RDD


class Surroundings(NamedTuple):
    context: SparkContext
    # For a source that logs its input. If `durable`, it syncs what it plans.
    folder: str
    durable: bool
    # A draining source plans only the input that exists when it starts.
    is_draining: bool
    # The job's clock, in milliseconds.
    now: Callable[[], int]


class Source:
    def start(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings

    def plan(self) -> Any:
        """Describe the next batch's input, as data that JSON can hold. None if there is none."""
        raise NotImplementedError

    def read(self, plan: Any) -> RDD:
        """The records of a plan, which may be None."""
        raise NotImplementedError

    def position(self) -> Any:
        """How far the plans so far have reached, as data that JSON can hold."""
        raise NotImplementedError

    def stop(self) -> None:
        """Take no more input. `plan` may still hand out what the source alone now holds."""
