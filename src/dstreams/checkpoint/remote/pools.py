"""Threads for transfers, which must also work while the interpreter exits."""

import contextlib
import functools
from asyncio import AbstractEventLoop
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


class LastingPool(ThreadPoolExecutor):
    """Pools refuse work once the script has ended, and a job's last commit may come after that."""

    def submit(self, call: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        with contextlib.suppress(RuntimeError):
            return super().submit(call, *args, **kwargs)
        future: Future[Result] = Future()
        try:
            future.set_result(call(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@functools.cache
def make_lasting(loop: AbstractEventLoop) -> None:
    """HTTP clients use their loop's pool to open a connection."""
    loop.set_default_executor(LastingPool(thread_name_prefix="asyncio"))
