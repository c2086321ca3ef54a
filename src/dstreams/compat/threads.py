"""Threads that inherit the local properties of jobs."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from dstreams.rdd.job_properties import this_thread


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
