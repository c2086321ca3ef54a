"""Recognises the files that were read, after their folder has been copied or mounted elsewhere."""

import contextlib
import os
from collections.abc import Iterable

from dstreams.connectors.files.journal import File
from dstreams.connectors.files.rotation.identity import GONE, fingerprint, generation, opened


def follow_move(files: Iterable[File], old_root: str, new_root: str) -> None:
    """Point each row at the file in the same place under `new_root`, if that begins alike."""
    for file in files:
        path = os.path.join(new_root, os.path.relpath(file.path, old_root))
        with contextlib.suppress(*GONE), opened(path) as descriptor:
            if file.seen and fingerprint(descriptor, file.seen) == file.fingerprint:
                status = os.fstat(descriptor)
                file.path, file.inode, file.generation = path, status.st_ino, generation(descriptor)
                file.size, file.modified, file.changed = status.st_size, status.st_mtime_ns, 0
                file.is_gone = False
