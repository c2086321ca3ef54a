"""Connections to a service, which each process opens when it needs one, and then keeps."""

import atexit
import contextlib
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from dstreams.engine.outages import retry_outages
from dstreams.errors import OutageError
from dstreams.redaction import hidden_in_errors

C = TypeVar("C")
T = TypeVar("T")

_idle: dict[Hashable, list[tuple["Service[Any]", Any]]] = {}
_lock = threading.Lock()


class Service(Generic[C]):
    """How to reach a server. It is pickled, so it holds settings and no connection."""

    def __init__(self, name: str, settings: Hashable, passwords: Iterable[str] = ()) -> None:
        """`name` is shown in messages. Services with equal `settings` share connections."""
        self.name = name
        self._key = type(self).__qualname__, settings
        self._passwords = tuple(passwords)

    def connect(self) -> C:
        raise NotImplementedError

    def is_transient(self, error: Exception) -> bool:
        """Whether the same call may succeed later, with nothing changed by the user."""
        raise NotImplementedError

    def disconnect(self, connection: Any) -> None:
        connection.close()

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @contextlib.contextmanager
    def connection(self) -> Iterator[C]:
        """Borrow a connection. Any error closes it, and a transient one becomes `OutageError`."""
        with _lock:
            kept = _idle.get(self._key)
            connection = kept.pop()[1] if kept else None
        with hidden_in_errors(self._passwords):
            try:
                if connection is None:
                    connection = self.connect()
                yield connection
            except BaseException as error:
                if connection is not None:
                    _close(self, connection)
                if isinstance(error, Exception) and self.is_transient(error):
                    cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
                    raise OutageError(f"{self.name} is not available ({cause}).") from None
                raise
        with _lock:
            _idle.setdefault(self._key, []).append((self, connection))

    def call(self, work: Callable[[C], T]) -> T:
        """`work(connection)`. On the driver it is repeated until an outage is over."""

        def attempt() -> T:
            with self.connection() as connection:
                return work(connection)

        return retry_outages(attempt)

    def close(self) -> None:
        """Close the connections that this process keeps for the service."""
        _close_idle([self._key])


def close_named(name: str) -> None:
    """Close the connections that this process keeps for every service of this name."""
    with _lock:
        keys = [key for key, kept in _idle.items() if kept and kept[0][0].name == name]
    _close_idle(keys)


@atexit.register
def close_all() -> None:
    _close_idle(list(_idle))


def _close_idle(keys: Iterable[Hashable]) -> None:
    with _lock:
        kept = [entry for key in keys for entry in _idle.pop(key, ())]
    for service, connection in kept:
        _close(service, connection)


def _close(service: Service[Any], connection: Any) -> None:
    with contextlib.suppress(Exception):  # It may be broken already.
        service.disconnect(connection)
