"""The methods of SparkContext that run, label and cancel jobs."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from dstreams.rdd import primitives
from dstreams.rdd.context_inputs import ContextInputs
from dstreams.rdd.rdd import RDD
from dstreams.rdd.runtime import JOB_GROUP, this_thread
from dstreams.rdd.status import StatusTracker

_TAGS = "spark.job.tags"


class ContextJobs(ContextInputs):
    """Properties, groups and tags belong to the thread that sets them, and mark its later jobs."""

    def runJob(
        self,
        rdd: RDD,
        partitionFunc: Callable[[Iterator[Any]], Iterable[Any]],
        partitions: Sequence[int] | None = None,
        allowLocal: bool = False,
    ) -> list[Any]:
        """Collect what `partitionFunc` returns for the given partitions, or for all."""
        count = rdd.getNumPartitions()
        if not all(0 <= index < count for index in partitions or ()):
            raise ValueError(f"The RDD has {count} partitions, so {partitions} are not all in it.")
        return primitives.collect(rdd.mapPartitions(partitionFunc), partitions)

    def statusTracker(self) -> StatusTracker:
        return self.runtime.tracker

    def setLocalProperty(self, key: str, value: str | None) -> None:
        """Tasks read it with `TaskContext.getLocalProperty`. None removes it."""
        others = {k: v for k, v in this_thread.properties.items() if k != key}
        this_thread.properties = others if value is None else {**others, key: str(value)}

    def getLocalProperty(self, key: str) -> str | None:
        return this_thread.properties.get(key)

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        self.setLocalProperty(JOB_GROUP, groupId)
        self.setJobDescription(description)
        self.setInterruptOnCancel(interruptOnCancel)

    def setJobDescription(self, value: str) -> None:
        self.setLocalProperty("spark.job.description", value)

    def setInterruptOnCancel(self, interruptOnCancel: bool) -> None:
        """Only recorded: the tasks of a cancelled job are always killed."""
        self.setLocalProperty("spark.job.interruptOnCancel", str(interruptOnCancel).lower())

    def addJobTag(self, tag: str) -> None:
        self._set_tags(self.getJobTags() | {_checked_tag(tag)})

    def removeJobTag(self, tag: str) -> None:
        self._set_tags(self.getJobTags() - {_checked_tag(tag)})

    def getJobTags(self) -> set[str]:
        return _tags_in(this_thread.properties)

    def clearJobTags(self) -> None:
        self._set_tags(set())

    def cancelJobGroup(self, groupId: str) -> None:
        self.runtime.driver.cancel(lambda properties: properties.get(JOB_GROUP) == groupId)

    def cancelJobsWithTag(self, tag: str) -> None:
        _checked_tag(tag)
        self.runtime.driver.cancel(lambda properties: tag in _tags_in(properties))

    def cancelAllJobs(self) -> None:
        self.runtime.driver.cancel(lambda properties: True)

    def _set_tags(self, tags: set[str]) -> None:
        self.setLocalProperty(_TAGS, ",".join(sorted(tags)) or None)


class InheritableThread(threading.Thread):
    """A thread that begins with the local properties of the one that starts it."""

    def __init__(
        self, target: Callable[..., object], *args: Any, session: object = None, **kwargs: Any
    ) -> None:
        super().__init__(None, target, *args, **kwargs)

    def start(self) -> None:
        self._inherited = this_thread.properties
        super().start()

    def run(self) -> None:
        this_thread.properties = self._inherited
        super().run()


def inheritable_thread_target(f: Any = None) -> Any:
    """Wrap a function so that, in any thread, it has the local properties that this one has now."""
    if not callable(f):  # Given a SparkSession, it is a decorator.
        return inheritable_thread_target
    inherited = this_thread.properties

    @functools.wraps(f)
    def with_properties(*arguments: Any, **keywords: Any) -> Any:
        own, this_thread.properties = this_thread.properties, inherited
        try:
            return f(*arguments, **keywords)
        finally:
            this_thread.properties = own

    return with_properties


def _tags_in(properties: Mapping[str, str]) -> set[str]:
    return set(filter(None, properties.get(_TAGS, "").split(",")))


def _checked_tag(tag: str) -> str:
    if not isinstance(tag, str) or not tag or "," in tag:
        raise ValueError(f"{tag!r} is no job tag. Use text that is not empty and has no comma.")
    return tag
