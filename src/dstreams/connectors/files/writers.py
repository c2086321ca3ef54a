"""Tells whether the writer of a file has finished, so that the file's end closes a record."""

import fcntl
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from dstreams.connectors.files.journal import File
from dstreams.connectors.files.rotation.identity import opened
from dstreams.storage.compression import lacks_end

# How long a file that no process is writing must stay as it is, to count as finished.
QUIET_MILLISECONDS = 5000
# The same, where a writer could be at work without being seen.
UNSEEN_WRITER_MILLISECONDS = 60_000

# These refuse a lease whenever their server has granted none, which says nothing of writers.
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb")

_log = logging.getLogger("dstreams")


def has_writer(path: str) -> bool | None:
    """Whether any process has the file open for writing. None if the system does not tell."""
    if sys.platform != "linux":
        return None
    with opened(path) as descriptor:
        # Linux grants a read lease only without writers. One that comes meanwhile sends a signal,
        # so that is changed to one which is ignored.
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return None if _is_on_network(path) else True
        except OSError:
            return None
    return False


def _is_on_network(path: str) -> bool:
    import psutil

    real = os.path.realpath(path)
    return any(
        mount.fstype.startswith(_NETWORK_FILE_SYSTEMS)
        and real.startswith(os.path.join(mount.mountpoint, ""))
        for mount in psutil.disk_partitions(all=True)
    )


@dataclass(slots=True)
class _Activity:
    changed_at: int
    has_grown: bool = False
    had_writer: bool = False
    # The size at which a compressed file was found to stop early.
    unended_size: int = 0
    is_stalled: bool = False


class Writers:
    """What has been seen of each file's writer since the job started."""

    def __init__(self, now: Callable[[], int]) -> None:
        self._now = now
        self._started_at = now()
        self._activities: dict[int, _Activity] = {}

    def note_change(self, file: File, size: int) -> None:
        """Called before the row takes the new size."""
        activity = self._activity(file)
        activity.changed_at, activity.is_stalled = self._now(), False
        activity.has_grown |= 0 < file.size < size

    def forget(self, file: File) -> None:
        self._activities.pop(file.number, None)

    def idle_milliseconds(self, file: File) -> int:
        activity = self._activities.get(file.number)
        return self._now() - (activity.changed_at if activity else self._started_at)

    def is_quiet(self, file: File) -> bool:
        return self.idle_milliseconds(file) >= QUIET_MILLISECONDS

    def is_stalled(self, file: File) -> bool:
        """Whether nothing more of the file can be read until its writer goes on."""
        activity = self._activities.get(file.number)
        return activity is not None and activity.is_stalled

    def note_stall(self, file: File) -> None:
        self._activity(file).is_stalled = True

    def has_ended_last_record(self, file: File, has_lines: bool) -> bool:
        """For a file that stops where its format sees no end of a record."""
        activity, is_open = self._activity(file), has_writer(file.path)
        activity.had_writer |= bool(is_open)
        # A file that grows with no writer in sight is opened anew for each write.
        is_sure = is_open is False and (activity.had_writer or not activity.has_grown)
        wait = QUIET_MILLISECONDS if is_sure and has_lines else UNSEEN_WRITER_MILLISECONDS
        # Unlike a finished file with no last line end, a busy log always ends in half a record.
        is_busy = file.offset > 0 and (bool(is_open) or activity.has_grown)
        activity.is_stalled = is_busy or self.is_quiet(file)
        return not is_open and self.idle_milliseconds(file) >= wait

    def has_ended_compression(self, file: File) -> bool:
        activity = self._activity(file)
        activity.is_stalled = self.is_quiet(file)
        if not activity.is_stalled or activity.unended_size == file.size or has_writer(file.path):
            return False
        if lacks_end(file.path):
            activity.unended_size = file.size
            _log.warning("%s is incomplete. Waiting for the rest of it.", file.path)
            return False
        activity.is_stalled = False
        return True

    def has_ended_for_drain(self, file: File, size: int, waits: bool) -> bool:
        """Whether the file is finished at `size`. If it `waits`, a fresh file must turn quiet."""

        def is_at_rest() -> bool:
            return os.path.getsize(file.path) <= size and not has_writer(file.path)

        modified = file.modified // 1_000_000
        # The first test fails for a manual clock, and for a date in the future.
        if waits and 0 <= self._now() - modified < QUIET_MILLISECONDS and is_at_rest():
            left = modified + QUIET_MILLISECONDS - time.time_ns() // 1_000_000
            time.sleep(max(0, min(left, QUIET_MILLISECONDS)) / 1000)
        if is_at_rest():
            return True
        activity = self._activity(file)
        if not activity.is_stalled:
            activity.is_stalled = True
            _log.warning("%s is still being written. Its end is left for the next run.", file.path)
        return False

    def _activity(self, file: File) -> _Activity:
        return self._activities.setdefault(file.number, _Activity(self._started_at))
