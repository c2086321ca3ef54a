"""One driver at a time, on a store that has no locks.

Each driver creates the next of the objects `locks/1`, `locks/2`, ... That number is its term, and
it holds the lock until the next one exists. So none is ever deleted.
"""

import contextlib
import hashlib
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
import psutil

from dstreams.checkpoint.remote.objects import Objects
from dstreams.errors import CheckpointError

HEARTBEAT_SECONDS = 5.0
# A holder that cannot be seen from here counts as dead after this long without a heartbeat.
LAPSE_SECONDS = 20.0

_LOOKS_PER_LAPSE = 20

_log = logging.getLogger("dstreams")
_tokens_in_use: set[str] = set()


class Holder(msgspec.Struct):
    token: str = ""
    host: str = "an unknown host"
    # Equal for processes that see each other's ids.
    machine: str = ""
    pid: int = 0
    started: float = 0
    beats: int = 0
    released: bool = False


class RemoteLock:
    def __init__(self, objects: Objects, first_term: Callable[[], int]) -> None:
        """Take the lock. `first_term` is asked if there are no lock objects."""
        self._objects = objects
        self._is_lost = False
        self._releasing = threading.Event()
        started = psutil.Process().create_time()
        token = secrets.token_hex(16)
        self._holder = Holder(token, socket.gethostname(), _machine(), os.getpid(), started)
        terms = [int(name) for name in objects.list("locks") if name.isdecimal()]
        if terms:
            self._wait_until_free(max(terms))
        self.term = max(terms) + 1 if terms else first_term()
        _tokens_in_use.add(token)
        try:
            if not objects.create(_name(self.term), msgspec.json.encode(self._holder)):
                raise self._in_use(self._read(self.term))
        except BaseException:
            _tokens_in_use.discard(token)
            raise
        self._heart = threading.Thread(target=self._beat, name="dstreams-lock", daemon=True)
        self._heart.start()

    def confirm(self) -> None:
        """If this returns, whoever comes next will see all that was written before the call."""
        if not self._is_lost and self._objects.get(_name(self.term + 1)) is not None:
            self._is_lost = True
        self.raise_if_lost()

    def raise_if_lost(self) -> None:
        if self._is_lost:
            raise CheckpointError(
                f"This driver has lost the checkpoint {self._objects.location}, and so it stops. "
                f"Another took over, as it may after {LAPSE_SECONDS:g} s without a heartbeat, or "
                "the lock was deleted."
            )

    def release(self) -> None:
        self._releasing.set()
        self._heart.join()
        _tokens_in_use.discard(self._holder.token)
        self._holder.released = True
        self._renew()

    def _beat(self) -> None:
        while not self._releasing.wait(HEARTBEAT_SECONDS):
            self._renew()

    def _renew(self) -> None:
        self._holder.beats += 1
        try:
            # Without exclusive create, two drivers may have written the same object.
            if self._read(self.term).token != self._holder.token:
                self._is_lost = True
            if not self._is_lost:
                self._objects.put(_name(self.term), msgspec.json.encode(self._holder))
        except CheckpointError as error:
            _log.warning("%s", error)

    def _wait_until_free(self, term: int) -> None:
        first = self._read(term)
        is_alive = False if first.released else _is_alive(first)
        if is_alive:
            raise self._in_use(first)
        if is_alive is False:
            return
        _log.warning(
            "A driver on %s holds the checkpoint %s. Waiting up to %g s for a sign of life.",
            *(first.host, self._objects.location, LAPSE_SECONDS),
        )
        # Watching for a change needs no agreement between the clocks of two machines.
        for _ in range(_LOOKS_PER_LAPSE):
            time.sleep(LAPSE_SECONDS / _LOOKS_PER_LAPSE)
            latest = self._read(term)
            if latest.released:
                return
            if latest != first:
                raise self._in_use(latest)

    def _read(self, term: int) -> Holder:
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._objects.get(_name(term)) or b"", type=Holder)
        return Holder()

    def _in_use(self, holder: Holder) -> CheckpointError:
        return CheckpointError(
            f"Another driver is using the checkpoint {self._objects.location}: process "
            f"{holder.pid} on {holder.host}. Stop it first, or give this job a folder of its own."
        )


def _name(term: int) -> str:
    return f"locks/{term}"


def _is_alive(holder: Holder) -> bool | None:
    """None if that cannot be told from here."""
    if holder.machine != _machine():
        return None
    if holder.pid == os.getpid():
        return holder.token in _tokens_in_use
    if not psutil.pid_exists(holder.pid):
        return False
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(holder.pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        # Another start time proves nothing: setting the system clock changes it too.
        if process.create_time() == holder.started:
            return True
    return None


def _machine() -> str:
    try:
        # Containers may share a host name and a kernel, and yet not see each other.
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        facts = boot + os.readlink("/proc/self/ns/pid")
    except OSError:
        facts = str(psutil.boot_time())
    return hashlib.blake2b((socket.gethostname() + facts).encode(), digest_size=8).hexdigest()
