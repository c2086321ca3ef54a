"""Asks a worker process where its task is, without disturbing the task."""

import contextlib
import faulthandler
import os
import select
import signal
import threading
import time

# A process ignores both until it is ready. The first is answered under the GIL. The second needs
# no GIL, and is safe only while no frame changes, so it is sent if the first has no answer.
_ASK, _INSIST = signal.SIGURG, signal.SIGWINCH
SECONDS_TO_ANSWER = 2.0
_SECONDS_TO_FINISH = 0.1


def answer_requests(pipe: int) -> None:
    """In the worker, before it has other threads."""

    def answer() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [_INSIST])
        while signal.sigwait([_ASK]):
            faulthandler.dump_traceback(pipe)

    # Only that thread gets them, since a signal would cut a task's system call short.
    signal.pthread_sigmask(signal.SIG_BLOCK, [_ASK, _INSIST])
    os.set_blocking(pipe, False)
    faulthandler.register(_INSIST, pipe)
    threading.Thread(target=answer, daemon=True).start()


def request(pid: int, pipe: int) -> list[str]:
    """A line for each frame of the main thread, the innermost last. Empty with no answer."""
    os.set_blocking(pipe, False)
    _read(pipe)  # A late answer to an earlier request.
    answers = select.poll()
    answers.register(pipe, select.POLLIN)
    for number in (_ASK, _INSIST):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
        if answers.poll(1000 * SECONDS_TO_ANSWER):
            time.sleep(_SECONDS_TO_FINISH)
            main_thread = _read(pipe).rpartition("(most recent call first):\n")[2]
            return main_thread.splitlines()[::-1]
    return []


def _read(pipe: int) -> str:
    try:
        return os.read(pipe, 1 << 20).decode()
    except BlockingIOError:
        return ""
