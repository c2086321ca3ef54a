"""Lines from a TCP server. They are appended to a log, and workers read that like any file."""

import contextlib
import itertools
import logging
import os
import secrets
import socket
import threading
from typing import BinaryIO

from dstreams.engine.operators import ReadEach
from dstreams.errors import InputError
from dstreams.rdd.dataset import RDD
from dstreams.sources.contract import Source, Surroundings
from dstreams.storage.durable import open_private, sync_with_name
from dstreams.storage.leases import lease
from dstreams.storage.lines import Span, end_of_lines, last_line_end, read_lines
from dstreams.storage.splitting import divide

MAX_LINE_BYTES = 16 << 20
# Once this much waits for a batch, reading pauses, and TCP slows the sender down.
MAX_BATCH_BYTES = 32 << 20
# A drain ends when the server closes the connection, or is silent for this long.
DRAIN_SILENCE_SECONDS = 1.0

_CONNECT_SECONDS = 5.0
_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 2.0

_log = logging.getLogger("dstreams")


class SocketSource(Source):
    def __init__(self, host: str, port: int) -> None:
        if not 0 < port < 1 << 16:
            raise ValueError(f"{port} is not a port. Give a number from 1 to 65535.")
        self._address = host, port
        self._name = f"{host}:{port}"
        self._segment_names = (
            f"socket-{t}-{n}" for t in [secrets.token_hex(4)] for n in itertools.count()
        )
        self._changed = threading.Condition()
        self._segment: BinaryIO | None = None
        self._socket: socket.socket | None = None
        self._is_stopping = False
        self._has_ended = False
        self._error: Exception | None = None
        self._planned_bytes = 0
        self._thread = threading.Thread(target=self._receive, name="dstreams-socket", daemon=True)

    def start(self, surroundings: Surroundings) -> None:
        super().start(surroundings)
        self._thread.start()

    def plan(self) -> tuple[str, int] | None:
        with self._changed:
            if self.surroundings.is_draining:
                self._changed.wait_for(lambda: self._has_ended or self._is_full())
            segment, self._segment = self._segment, None
            self._changed.notify_all()
            if segment is None and self._error:
                raise self._error
        if segment is None:
            return None
        with segment:
            size = segment.tell()
        if self.surroundings.durable:
            sync_with_name(segment.name)
        self._planned_bytes += size
        return os.path.basename(segment.name), size

    def read(self, plan: tuple[str, int] | None) -> RDD:
        context = self.surroundings.context
        if plan is None:
            return context.emptyRDD()
        held = lease(os.path.join(self.surroundings.folder, plan[0]))

        def readers() -> list[ReadEach]:
            # Through `held`, so that the segment stays for as long as the RDD does.
            spans = [Span(held.path, 0, plan[1])]
            parts = divide(spans, context.defaultParallelism, last_line_end)
            return [ReadEach(read_lines, part) for part in parts if part]

        return context._read(readers)

    def position(self) -> int:
        return self._planned_bytes

    def stop(self) -> None:
        with self._changed:
            self._is_stopping = True
            if self._socket:
                with contextlib.suppress(OSError):  # The server has closed it already.
                    self._socket.shutdown(socket.SHUT_RDWR)
            self._changed.notify_all()
        self._thread.join(_CONNECT_SECONDS)

    def _is_full(self) -> bool:
        return self._segment is not None and self._segment.tell() >= MAX_BATCH_BYTES

    def _receive(self) -> None:
        try:
            delay, has_warned = _FIRST_RETRY_SECONDS, False
            while not self._is_stopping:
                try:
                    connection = socket.create_connection(self._address, _CONNECT_SECONDS)
                except OSError as error:
                    problem = f"Cannot connect to {self._name} ({error})."
                    if self.surroundings.is_draining:
                        raise InputError(f"{problem} Start the server first.") from None
                    if not has_warned:
                        _log.warning("%s Trying again until it answers.", problem)
                    has_warned = True
                else:
                    self._log_connection(connection)
                    if self.surroundings.is_draining:
                        return
                    delay, has_warned = _FIRST_RETRY_SECONDS, False
                with self._changed:
                    self._changed.wait_for(lambda: self._is_stopping, delay)
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        except Exception as error:
            self._error = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()

    def _log_connection(self, connection: socket.socket) -> None:
        with connection:
            connection.settimeout(DRAIN_SILENCE_SECONDS if self.surroundings.is_draining else None)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            with self._changed:
                self._socket = connection
            pending = bytearray()
            while not self._is_stopping and (data := _next_bytes(connection)):
                if length := end_of_lines(data):
                    self._append(bytes(pending) + data[:length])
                    pending.clear()
                pending += data[length:]
                if len(pending) > MAX_LINE_BYTES:
                    raise InputError(
                        f"{self._name} sent over {MAX_LINE_BYTES >> 20} MB without a newline. "
                        "End each record with one."
                    )
            # The server's close ends its last line. Our own stop may have cut one in half.
            if pending and not self._is_stopping:
                self._append(bytes(pending) + b"\n")

    def _append(self, lines: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_stopping or not self._is_full())
            if self._segment is None:
                path = os.path.join(self.surroundings.folder, next(self._segment_names))
                self._segment = open(path, "wb", opener=open_private)  # noqa: SIM115
            self._segment.write(lines)
            self._segment.flush()
            self._changed.notify_all()


def _next_bytes(connection: socket.socket) -> bytes:
    try:
        return connection.recv(1 << 18)
    except OSError:  # Reset, or silent during a drain.
        return b""
