"""Notices a worker that has been stopped from outside, as by SIGSTOP."""

import contextlib
import threading

# Patience is counted in looks, not read from a clock. So time in which the watcher could not run
# either, on a loaded or suspended machine, does not count against the worker.
_LEAST_LOOKS = 10
_MOST_SECONDS_BETWEEN_LOOKS = 2.0


def freezes(pid: int, seconds: float, ended: threading.Event) -> bool:
    """Wait until the process has been frozen for so long, or return False when it ends.

    The system is asked, not the process, which cannot answer while native code holds the GIL.
    """
    pause = min(seconds / _LEAST_LOOKS, _MOST_SECONDS_BETWEEN_LOOKS)
    looks, last_times = 0, None
    while not ended.wait(pause):
        import psutil

        # It has just ended, or this process is out of descriptors for the moment.
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            is_stopped = process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
            # A limiter or a profiler also stops a process, but lets it run in between.
            times = process.cpu_times()
            looks = looks + 1 if is_stopped and times == last_times else 0
            last_times = times
            if looks * pause >= seconds:
                return True
    return False
