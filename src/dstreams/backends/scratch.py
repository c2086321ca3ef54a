"""A job's scratch folder on one machine.

Each user holds a shared lock on it, so whoever gets an exclusive one may remove it. A later launch
tries that. On a cluster this file also runs as a program, the janitor, which waits for that lock.
A worker could not do that, since Ray kills the children of an actor.
"""

import contextlib
import fcntl
import glob
import hashlib
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path


def create(root: str) -> tuple[str, int]:
    """Remove the folders of dead jobs. Return a new one, and the descriptor that keeps it."""
    start = os.path.join(root, f"dstreams-{_place()}-")
    for folder in glob.glob(f"{glob.escape(start)}*"):
        with contextlib.suppress(OSError):  # Its job is alive, or it is not ours to open.
            _remove(folder, fcntl.LOCK_NB)
    scratch = start + secrets.token_hex(6)
    return scratch, hold(scratch)


def hold(scratch: str) -> int:
    """Make the folder if this machine lacks it, and keep it until the descriptor is closed."""
    while True:
        os.makedirs(scratch, 0o700, exist_ok=True)
        # Another launch may remove it before it is locked.
        with contextlib.suppress(FileNotFoundError):
            descriptor = _open(scratch)
            # Where a file system has no locks, nobody gets the exclusive one either.
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_SH)
            if _is_at(scratch, descriptor):
                return descriptor
            os.close(descriptor)


def hold_with_janitor(scratch: str, is_new: bool = False) -> int:
    """Like `hold`, and the folder goes with its last user, however that one ends."""
    is_new = is_new or not os.path.exists(scratch)
    descriptor = hold(scratch)
    if not _is_own(descriptor):
        raise PermissionError(f"{scratch} is another user's. Run the driver as Ray's own user.")
    if is_new:
        command, nowhere = [sys.executable, "-IS", __file__, scratch], subprocess.DEVNULL
        subprocess.run(
            command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
        )
    return descriptor


def _place() -> str:
    """Names this machine and its process namespace. A lock held elsewhere may not show here."""
    facts = [os.uname().nodename]
    with contextlib.suppress(OSError):
        facts.append(Path("/etc/machine-id").read_text())
    with contextlib.suppress(OSError):
        facts.append(os.readlink("/proc/self/ns/pid"))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:10]


def _remove(folder: str, lock_options: int = 0) -> None:
    descriptor = _open(folder)
    try:
        if _is_own(descriptor):
            fcntl.flock(descriptor, fcntl.LOCK_EX | lock_options)
            if _is_at(folder, descriptor):
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(descriptor)


def _open(folder: str) -> int:
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


def _is_own(descriptor: int) -> bool:
    return os.fstat(descriptor).st_uid == os.geteuid()


def _is_at(folder: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(folder))
    except FileNotFoundError:
        return False


if __name__ == "__main__" and not os.fork():
    _remove(sys.argv[1])
