"""A job's scratch folder on one machine. It goes with its last user, however that one ends.

Each user holds a shared lock on it. This file also runs as a program, the janitor, which waits
for an exclusive lock. A worker could not do that, since Ray kills the children of an actor.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys


def hold(scratch: str, is_new: bool = False) -> int:
    """Make the folder if this machine lacks it, and keep it until the descriptor is closed."""
    descriptor = None
    while descriptor is None:
        with contextlib.suppress(FileExistsError):
            os.makedirs(scratch, 0o700)
            is_new = True
        descriptor = _lock(scratch, fcntl.LOCK_SH)
    if os.fstat(descriptor).st_uid != os.geteuid():
        raise PermissionError(f"{scratch} is another user's. Run the driver as Ray's own user.")
    if is_new:
        command, nowhere = [sys.executable, "-IS", __file__, scratch], subprocess.DEVNULL
        subprocess.run(
            command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
        )
    return descriptor


def _lock(folder: str, kind: int) -> int | None:
    """None if the folder is removed first."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        return None
    fcntl.flock(descriptor, kind)
    with contextlib.suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(descriptor), os.stat(folder)):
            return descriptor
    os.close(descriptor)
    return None


if __name__ == "__main__" and not os.fork() and _lock(sys.argv[1], fcntl.LOCK_EX) is not None:
    shutil.rmtree(sys.argv[1], ignore_errors=True)
