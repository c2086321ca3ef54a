"""A connection that gives up on a silent server.

TCP notices only a host that has vanished. A frozen server, or a trigger that blocks, is silent
over a healthy socket.
"""

import contextlib
import time
from collections.abc import Generator
from typing import Any

import psycopg

FIRST_PATIENCE = 20.0


class WatchedConnection(psycopg.Connection[Any]):
    # By server: how many times running it has been too slow, though alive. Each doubles the wait,
    # so that a statement that merely takes long gets through in the end.
    _overruns: dict[tuple[str, int], int] = {}  # noqa: RUF012

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._watched(gen), *args, **options)

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                # It is resumed several times a second, whether the socket is ready or not.
                if ready := (yield wanted):
                    heard = time.monotonic()
                else:
                    self._bear(time.monotonic() - heard)
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _bear(self, silence: float) -> None:
        server = self.info.host, self.info.port
        overruns = self._overruns.get(server, 0)
        if silence < FIRST_PATIENCE * 2**overruns:
            return
        with contextlib.suppress(psycopg.Error):
            self.cancel_safe(timeout=2)
            self._overruns[server] = overruns + 1
        self.close()
        raise psycopg.OperationalError(f"it gave no answer for {silence:.0f} s")

    def note_success(self, seconds: float) -> None:
        """After a quick transaction, the server no longer needs a longer wait."""
        if self._overruns and seconds < FIRST_PATIENCE:
            self._overruns.pop((self.info.host, self.info.port), None)
