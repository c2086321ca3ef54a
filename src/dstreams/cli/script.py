"""Runs a user's script as `python` would."""

import builtins
import os
import signal
import sys
import traceback
import types
from pathlib import Path

from dstreams import compat
from dstreams.engine.failures import keep_users_frames


def run_script(script: Path, arguments: list[str]) -> int:
    """Return the exit status."""
    sys.argv = [str(script), *arguments]
    sys.path[0] = str(script.resolve().parent)
    compat.install()
    # Not runpy, which takes the module away when the script ends, while a batch may still run.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__file__=os.path.abspath(script), __builtins__=builtins)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        exec(compile(script.read_bytes(), os.path.abspath(script), "exec"), vars(module))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        keep_users_frames(error)
        traceback.print_exception(error)
        return 1
    return 0
