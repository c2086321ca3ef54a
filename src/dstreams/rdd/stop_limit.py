"""Ends a program whose batch stands still after SIGTERM."""

import contextlib
import logging
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from dstreams.settings import Settings

SETTING = Settings.stop_timeout.name
_LOOKS = 20
# Tidying up may hang for the same reason as the batch, such as a pipe that nobody reads.
_SECONDS_TO_TIDY = 5.0


class StopLimit:
    def __init__(
        self,
        seconds: float,
        is_streaming: Callable[[], bool],
        progress: Callable[[], int],
        abandon: Callable[[], None],
    ) -> None:
        """The batch stands still while `progress` does."""
        self._seconds = seconds
        self._is_streaming = is_streaming
        self._progress = progress
        self._abandon = abandon
        # Unlike an event, a signal handler can use it safely.
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._closed = threading.Event()
        # Now, since no thread can start once the program is exiting.
        threading.Thread(target=self._watch, name="dstreams-stop-limit", daemon=True).start()

    def begin(self) -> None:
        self._wakes.put(None)

    def close(self) -> None:
        self._closed.set()
        self._wakes.put(None)

    def _watch(self) -> None:
        while not self._closed.is_set():
            self._wakes.get()
            looks, last = 0, self._progress()
            while self._is_streaming() and not self._closed.wait(self._seconds / _LOOKS):
                progress = self._progress()
                looks, last = looks + 1 if progress == last else 0, progress
                if looks == _LOOKS:
                    exit_without_batch(128 + signal.SIGTERM, self._give_up)

    def _give_up(self) -> None:
        logging.getLogger("dstreams").warning(
            "After SIGTERM, no task has ended for %g s, so the job stops without finishing its "
            "batch. A job that resumes its checkpoint finishes it. To wait longer, raise %s.",
            self._seconds,
            SETTING,
        )
        self._abandon()


def exit_without_batch(status: int, tidy: Callable[[], None]) -> NoReturn:
    """End as a kill would. An error in the batch might be caught, and the batch then commit."""
    try:
        with contextlib.suppress(RuntimeError):  # The program is exiting, and starts no thread.
            threading.Timer(_SECONDS_TO_TIDY, os._exit, [status]).start()
        tidy()
        sys.stdout.flush()
    finally:
        os._exit(status)
