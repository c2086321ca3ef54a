"""Files that are removed once nothing refers to them."""

import contextlib
import os
import threading
import weakref

from dstreams.storage.remote_files import OtherNodes


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


class LeasedFolder:
    """Shared by the leases of a folder's files and by its owner. Get one from `leased_folder`."""

    # Whether its files are no longer this process's to remove, as in a closed checkpoint.
    is_protected = False


class Lease:
    """Keeps a file for as long as this object lives. Get one from `lease`."""

    def __init__(self, path: str, nodes: OtherNodes | None) -> None:
        self.path = path
        folder = leased_folder(os.path.dirname(path))
        # What is still leased at exit may be part of a checkpoint.
        weakref.finalize(self, _expire, path, folder, nodes).atexit = False


def _expire(path: str, folder: LeasedFolder, nodes: OtherNodes | None) -> None:
    if not folder.is_protected:
        remove(path)
        if nodes:
            nodes.discard(path)


_leases: weakref.WeakValueDictionary[str, Lease] = weakref.WeakValueDictionary()
_folders: weakref.WeakValueDictionary[str, LeasedFolder] = weakref.WeakValueDictionary()
_lock = threading.RLock()


def is_leased(path: str) -> bool:
    return path in _leases


def leased_folder(path: str) -> LeasedFolder:
    with _lock:
        return _folders.setdefault(path, LeasedFolder())


def lease(path: str, nodes: OtherNodes | None = None) -> Lease:
    """The first to lease a file that a task has written gives the `nodes` that it may be on."""
    with _lock:
        held = _leases.get(path)
        if held is None:
            held = _leases[path] = Lease(path, nodes)
        return held
