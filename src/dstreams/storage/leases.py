"""Files that are removed once nothing refers to them."""

import contextlib
import os
import threading
import weakref

from dstreams.storage import remote_files as remote_files


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


class Lease:
    """Keeps a file for as long as this object lives. Get one from `lease`."""

    def __init__(self, path: str) -> None:
        self.path = path
        # What is still leased at exit may be part of a checkpoint.
        weakref.finalize(self, _expire, path).atexit = False


# Folders whose files are no longer this process's to remove, such as a closed checkpoint.
protected_folders: set[str] = set()


def _expire(path: str) -> None:
    if os.path.dirname(path) not in protected_folders:
        remove(path)
        if nodes := remote_files.other_nodes:
            nodes.discard(path)


_leases: weakref.WeakValueDictionary[str, Lease] = weakref.WeakValueDictionary()
_lock = threading.Lock()


def is_leased(path: str) -> bool:
    return path in _leases


def lease(path: str) -> Lease:
    with _lock:
        held = _leases.get(path)
        if held is None:
            held = _leases[path] = Lease(path)
        return held
