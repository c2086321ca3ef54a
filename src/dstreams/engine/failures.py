"""Carries an error from a task to the driver, with the user's frames and none of ours."""

import pickle
import traceback
from types import TracebackType
from typing import NamedTuple

from dstreams.errors import DStreamsError, JobError
from dstreams.pipeline.sites import PACKAGE_FOLDER
from dstreams.storage.pickles import dumps


class Failure(NamedTuple):
    pickled: bytes
    text: str

    def exception(self) -> BaseException:
        try:
            error: BaseException = pickle.loads(self.pickled)
        except Exception:
            return JobError(f"A task raised an error that cannot be pickled:\n{self.text}")
        return error


def capture(error: BaseException) -> Failure:
    from tblib import pickling_support

    if isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration):
        error = _instead_of(error.__cause__)
    elif isinstance(error, StopIteration) or not isinstance(error, Exception):
        error = _instead_of(error)
    keep_users_frames(error)
    text = "".join(traceback.format_exception(error))
    try:
        pickling_support.install(error)
        return Failure(dumps(error), text)
    except Exception:
        return Failure(b"", text)


def _instead_of(signal: BaseException) -> Exception:
    """An error for an exception that, raised on the driver, would quietly end a loop or exit."""
    error = RuntimeError(f"A function in a task raised {signal!r}. Catch it in the function.")
    for note in getattr(signal, "__notes__", ()):
        error.add_note(note)
    return error.with_traceback(signal.__traceback__)


def keep_users_frames(error: BaseException) -> None:
    """Drop our frames from the traceback, unless nothing else says where the error came from."""
    entries = []
    entry = error.__traceback__
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith((PACKAGE_FOLDER, "<dstreams")):
            entries.append(entry)
        entry = entry.tb_next
    if entries or isinstance(error, DStreamsError) or hasattr(error, "__notes__"):
        kept = None
        for entry in reversed(entries):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        error.__traceback__ = kept
