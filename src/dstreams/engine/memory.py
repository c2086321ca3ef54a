"""Tells operators that hold records in memory when to spill them."""

import contextlib
import ctypes
import functools
import gc
import time
from collections.abc import Callable, Iterator
from typing import Any

# The rest of the limit is room for pickling what is spilled, and for the chunks in flight.
_SPILL_AT = 0.65
# State and imports may fill the limit by themselves. An operator still needs room to progress.
_LEAST_ROOM = 0.2
_SECONDS_BETWEEN_LOOKS = 0.001


class Budget:
    """One operator's view of the worker's memory limit, which bounds the whole process."""

    def __init__(self, limit: int, make_room: Callable[[], bool]) -> None:
        """`make_room` drops what the worker can do without, and says whether there was any."""
        self._limit = limit
        self._make_room = make_room
        self._ceiling: float | None = None
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS

    def is_spent(self) -> bool:
        now = time.monotonic()
        if now < self._next_look:
            return False
        self._next_look = now + _SECONDS_BETWEEN_LOOKS
        used = _resident_bytes()
        if used > _SPILL_AT * self._limit and self._make_room():
            self.renew()
            return False
        if self._ceiling is None:
            if _SPILL_AT - _LEAST_ROOM < used / self._limit < 1:
                return_free_memory()
                used = _resident_bytes()
            self._ceiling = max(_SPILL_AT * self._limit, used + _LEAST_ROOM * self._limit)
        return used > self._ceiling

    def renew(self) -> None:
        """Start again, after letting go of what was held."""
        return_free_memory()
        self._ceiling = None


def hide_from_collector() -> None:
    """Stop the cyclic collector from scanning the containers that exist now, however they grow."""
    gc.collect()
    gc.freeze()


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For making many objects that all stay, which the collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _resident_bytes() -> int:
    """Without the pages of mapped files, which the system takes back as it needs."""
    memory = _this_process().memory_info()
    resident: int = memory.rss - getattr(memory, "shared", 0)
    return resident


@functools.cache
def _this_process() -> Any:
    import psutil

    return psutil.Process()


def return_free_memory() -> None:
    # glibc keeps freed memory, which would then look used. Other allocators lack this call.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
