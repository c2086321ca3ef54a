"""Runs a user's script as `python` would."""

import builtins
import contextlib
import os
import signal
import sys
import time
import types
from pathlib import Path
from typing import NoReturn

from dstreams import compat
from dstreams.engine.driver import INTERRUPTIBLY
from dstreams.engine.failures import describe
from dstreams.rdd.context import SparkContext
from dstreams.rdd.signals import Terminated
from dstreams.rdd.stop_limit import exit_without_batch

_INTERRUPTED = 128 + signal.SIGINT


def run_script(script: Path, arguments: list[str], has_dashboard: bool) -> int:
    """Return the exit status."""
    sys.argv = [str(script), *arguments]
    sys.path[0] = str(script.resolve().parent)
    compat.install()
    # Not runpy, which takes the module away when the script ends, while a batch may still run.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__file__=os.path.abspath(script), __builtins__=builtins)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        exec(compile(script.read_bytes(), os.path.abspath(script), "exec"), vars(module))
    except (KeyboardInterrupt, Terminated) as request:
        _finish_batch()
        if isinstance(request, Terminated):
            raise
        return _INTERRUPTED
    except Exception as error:
        # As Python does for an uncaught error. Exit handlers look at it.
        sys.last_value = error
        sys.stdout.flush()
        print(describe(error), end="", file=sys.stderr)
        if has_dashboard and sys.stdin.isatty() and sys.stderr.isatty():
            _keep_dashboard()
        return 1
    return 0


def _keep_dashboard() -> None:
    """Leave a failed job on view for the person at the terminal."""
    from dstreams.monitoring.web.servers import Servers

    _finish_batch()
    if Servers.current:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            url = Servers.current.page_url
            print(f"\nThe failed job stays on view at {url}. Ctrl-C exits.", file=sys.stderr)
            time.sleep(INTERRUPTIBLY)


def _interrupt(number: int, frame: types.FrameType | None) -> NoReturn:
    signal.signal(signal.SIGINT, _stop_at_once)
    raise KeyboardInterrupt


def _finish_batch() -> None:
    """Now rather than at exit, when the batch could no longer start threads or use pools."""
    if context := SparkContext.active():
        signal.signal(signal.SIGINT, _stop_at_once)
        if context.runtime.before_stop and sys.stderr.isatty():
            print("\nFinishing the batch. Ctrl-C stops at once.", file=sys.stderr)
        context.stop()


def _stop_at_once(number: int, frame: types.FrameType | None) -> NoReturn:
    context = SparkContext.active()
    exit_without_batch(_INTERRUPTED, context.runtime.abandon if context else lambda: None)
