"""Lets the batch in flight finish at Ctrl-C or SIGTERM. A program's own handlers are respected."""

import contextlib
import inspect
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType


class Terminated(SystemExit):
    """SIGTERM, as an exception, so that the program unwinds and its exit handlers run."""


# Called at each SIGTERM that asks the job to stop.
at_sigterm: list[Callable[[], None]] = []


def exit_at_sigterm() -> None:
    """Replace only the default action, which kills the process on the spot."""
    if _is_main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)


def restore_sigterm() -> None:
    if _is_main_thread() and signal.getsignal(signal.SIGTERM) is _terminate:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def note_own_handler() -> None:
    """Call when asked to stop. If the program's own handler of SIGTERM asks, that is a SIGTERM."""
    handler = signal.getsignal(signal.SIGTERM)
    code = getattr(getattr(handler, "func", handler), "__code__", None)
    if any(frame.f_code is code for frame, _ in traceback.walk_stack(inspect.currentframe())):
        _note_sigterm()


def is_repeated_interrupt(error: BaseException | None) -> bool:
    """Whether this is a Ctrl-C that came while an earlier signal was being handled."""
    return isinstance(error, KeyboardInterrupt) and isinstance(
        error.__context__, KeyboardInterrupt | Terminated
    )


@contextlib.contextmanager
def signals_held() -> Iterator[Callable[[], bool]]:
    """Put off Ctrl-C and SIGTERM until the block ends. A second Ctrl-C gets through at once.

    For batches that run in the main thread. Yields a function that says whether a signal waits.
    """
    waiting: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if _is_main_thread() else ()
    handlers = {n: h for n in numbers if (h := signal.getsignal(n)) not in (None, signal.SIG_IGN)}

    def deliver(number: int | None) -> None:
        while handlers:
            signal.signal(*handlers.popitem())
        if number:
            signal.raise_signal(number)

    def hold(number: int, frame: FrameType | None) -> None:
        waiting.append(number)
        if number == signal.SIGTERM:
            _note_sigterm()
        if len(waiting) > 1 and number == signal.SIGINT:
            deliver(number)

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield lambda: bool(waiting)
    except BaseException:
        # The error ends the program as well, and says more.
        deliver(None)
        raise
    deliver(waiting[0] if waiting else None)


def _note_sigterm() -> None:
    for listener in at_sigterm:
        listener()


def _terminate(number: int, frame: FrameType | None) -> None:
    _note_sigterm()
    # Supervisors may signal both the process and its group, which must not cut the clean-up short.
    is_exiting = not threading.main_thread().is_alive()
    if not is_exiting and not isinstance(sys.exception(), Terminated):
        raise Terminated(128 + number)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
