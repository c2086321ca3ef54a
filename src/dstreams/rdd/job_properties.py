"""Properties, groups and tags belong to the thread that sets them, and mark its later jobs."""

import threading
from collections.abc import Mapping

JOB_GROUP = "spark.jobGroup.id"
_TAGS = "spark.job.tags"


class _ThisThread(threading.local):
    # Replaced, never changed, so that jobs and other threads can share it.
    properties: Mapping[str, str] = {}


this_thread = _ThisThread()


def set_property(key: str, value: str | None) -> None:
    others = {k: v for k, v in this_thread.properties.items() if k != key}
    this_thread.properties = others if value is None else {**others, key: str(value)}


def set_tags(tags: set[str]) -> None:
    set_property(_TAGS, ",".join(sorted(tags)) or None)


def tags_in(properties: Mapping[str, str]) -> set[str]:
    return set(filter(None, properties.get(_TAGS, "").split(",")))


def checked_tag(tag: str) -> str:
    if not isinstance(tag, str) or not tag or "," in tag:
        raise ValueError(f"{tag!r} is no job tag. Use text that is not empty and has no comma.")
    return tag
