"""Runs tasks one at a time in the driver's process, where a debugger can stop in them."""

import queue
import secrets

from dstreams.engine.driver import Event, Member
from dstreams.engine.task import Settings
from dstreams.engine.worker import Message, Worker


class InlineBackend:
    def __init__(self, scratch: str, memory_limit: int) -> None:
        self.founders = {0: Member(secrets.token_hex(4))}
        self.settings = Settings(scratch, memory_limit, own_process=False)
        self._worker = Worker(self.settings)
        self._messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def send(self, worker: int, message: Message) -> None:
        self._messages.put(message.encode())

    def kill(self, worker: int) -> None:
        """A thread cannot be killed, so the task runs to its end."""

    def receive(self) -> Event | None:
        message = self._messages.get()
        return None if message is None else (0, self._worker.handle(message))

    def wake(self) -> None:
        self._messages.put(None)

    def close(self) -> None:
        self._worker = Worker(self.settings)
