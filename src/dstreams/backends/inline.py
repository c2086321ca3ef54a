"""Runs tasks one at a time in the driver's process, where a debugger can stop in them."""

import queue
import secrets
import sys
import threading
import traceback

from dstreams.engine.driver import Event, Member
from dstreams.engine.task import WorkerSettings
from dstreams.engine.worker import Message, Worker


class InlineBackend:
    other_nodes = None

    def __init__(self, scratch: str, memory_limit: int) -> None:
        self.initial_workers = {0: Member(secrets.token_hex(4))}
        self.settings = WorkerSettings(scratch, memory_limit, own_process=False)
        self._worker = Worker(self.settings)
        self._messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread = 0

    def send(self, worker: int, message: Message) -> None:
        self._messages.put(message.encode())

    def kill(self, worker: int) -> None:
        """A thread cannot be killed, so the task runs to its end."""

    def stack(self, worker: int) -> list[str]:
        frame = sys._current_frames().get(self._thread)
        frames = traceback.extract_stack(frame) if frame else []
        return [f'  File "{one.filename}", line {one.lineno} in {one.name}' for one in frames]

    def receive(self) -> Event | None:
        self._thread = threading.get_ident()
        message = self._messages.get()
        return None if message is None else (0, self._worker.handle(message))

    def wake(self) -> None:
        self._messages.put(None)

    def close(self) -> None:
        self._worker = Worker(self.settings)
