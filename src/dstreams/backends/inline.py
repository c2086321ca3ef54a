"""Runs tasks one at a time in the driver's process, where a debugger can stop in them."""

import queue

from dstreams.engine.driver import Lost
from dstreams.engine.task import Settings
from dstreams.engine.worker import Worker


class InlineBackend:
    workers = 1

    def __init__(self, scratch: str, memory_limit: int) -> None:
        self.settings = Settings(scratch, memory_limit, own_process=False)
        self._worker = Worker(self.settings)
        self._messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def send(self, worker: int, message: bytes) -> None:
        self._messages.put(message)

    def kill(self, worker: int) -> None:
        """A thread cannot be killed, so the task runs to its end."""

    def receive(self) -> tuple[int, bytes | Lost] | None:
        message = self._messages.get()
        return None if message is None else (0, self._worker.handle(message))

    def wake(self) -> None:
        self._messages.put(None)

    def close(self) -> None:
        self._worker = Worker(self.settings)
