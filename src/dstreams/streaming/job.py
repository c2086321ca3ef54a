"""The life of a started streaming job: when batches run, and how it ends."""

import logging
import threading
from collections.abc import Callable

from dstreams.checkpoint.run import Run
from dstreams.engine.failures import keep_users_frames
from dstreams.sources.contract import Source, Surroundings
from dstreams.streaming.batches import Batches

_log = logging.getLogger("dstreams")


class StreamingJob:
    def __init__(self, batches: Batches, run: Run, after_end: Callable[[], None]) -> None:
        self._batches: Batches | None = batches
        self._run = run
        self._after_end = after_end
        self._started: list[Source] = []
        # Held while batches run, so that stopping waits for the commit.
        self._lock = threading.Lock()
        self._running_thread: threading.Thread | None = None
        self._is_graceful = False
        self._waiters = 0
        self.stopping = threading.Event()
        self.ended = threading.Event()
        self.error: BaseException | None = None

    @property
    def next_time(self) -> int:
        batches = self._batches
        return batches.next_time if batches else 0

    def start_sources(self, surroundings: Surroundings) -> None:
        def start(batches: Batches) -> None:
            for source in batches.sources:
                source.start(surroundings)
                self._started.append(source)

        self._attempt(start)
        self.raise_error()

    def run_due(self, now: int) -> None:
        """Run every batch whose time has come. An error ends the job and is kept."""

        def run(batches: Batches) -> None:
            while batches.next_time <= now and not self.stopping.is_set():
                batches.run(batches.plan())

        self._attempt(run)

    def drain(self) -> None:
        self._attempt(lambda batches: batches.run_until_dry(self.stopping.is_set))
        self.stop(gracefully=False)
        self.raise_error()

    def stop(self, gracefully: bool) -> None:
        """Let the running batch commit. Gracefully, also process what sources have taken in."""
        self._is_graceful |= gracefully
        self.stopping.set()
        if self._running_thread is not threading.current_thread():
            self._attempt(lambda batches: None)

    def wait(self, timeout: float | None) -> bool:
        self._waiters += 1
        try:
            has_ended = self.ended.wait(timeout)
        finally:
            self._waiters -= 1
        self.raise_error()
        return has_ended

    def raise_error(self) -> None:
        if self.error and self.ended.is_set():
            raise self.error

    def report_if_unheard(self) -> None:
        if self.error and not self._waiters:
            _log.error("The streaming job has stopped.", exc_info=self.error)

    def _attempt(self, work: Callable[[Batches], None]) -> None:
        with self._lock:
            if (batches := self._batches) is None:
                return
            self._running_thread = threading.current_thread()
            try:
                work(batches)
                if self.stopping.is_set() and self._is_graceful:
                    self._stop_sources()
                    batches.run_until_dry(lambda: False)
            except BaseException as error:
                keep_users_frames(error)
                self.error = error
                self.stopping.set()
            try:
                if self.stopping.is_set():
                    self._end()
            finally:
                self._running_thread = None

    def _stop_sources(self) -> None:
        while self._started:
            self._started.pop().stop()

    def _end(self) -> None:
        self._batches = None
        try:
            self._stop_sources()
            self._run.close()
            self._after_end()
        finally:
            self.ended.set()
