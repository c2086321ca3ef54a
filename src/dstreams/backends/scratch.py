"""A job's scratch folder, which the last process to need it removes."""

import contextlib
import fcntl
import os
import shutil


def hold(scratch: str) -> int:
    """Make the folder if this machine lacks it, and keep it until the descriptor is closed."""
    while True:
        os.makedirs(scratch, 0o700, exist_ok=True)
        # Whoever held it last may be removing it.
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(scratch, os.O_RDONLY | os.O_NOFOLLOW)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            status = os.fstat(descriptor)
            if status.st_uid != os.geteuid():
                raise PermissionError(
                    f"{scratch} belongs to another user. Run the driver as the user that runs Ray."
                )
            if status.st_nlink:
                return descriptor
            os.close(descriptor)


def remove_unless_held(scratch: str) -> None:
    with contextlib.suppress(OSError):  # It is held, or gone.
        descriptor = os.open(scratch, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(scratch, ignore_errors=True)
        finally:
            os.close(descriptor)
