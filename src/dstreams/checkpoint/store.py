"""Where a checkpoint's runs are kept. A store takes no lock: see `dstreams.checkpoint.writer`."""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from typing import BinaryIO, Protocol

from dstreams.checkpoint.manifest import Range
from dstreams.storage.durable import open_private

_BLOCK_BYTES = 1 << 20


class Vanished(Exception):
    """Something listed is not there. The driver may have replaced it meanwhile."""


class CheckpointStore(Protocol):
    location: str

    def names(self) -> list[str]:
        """The names in the checkpoint folder, which need not exist."""

    def record(self, run: str, name: str) -> bytes | None: ...

    def copy(self, run: str, wanted: Sequence[tuple[Range, str]]) -> None:
        """Append each range to the local file beside it. What arrives before an error is sound."""

    def contents(self, run: str) -> Iterator[tuple[str, str, int]]:
        """Of all that is in a run: its path, the file or record that it is part of, and its size.

        The second is empty for what no driver could have made, such as a link.
        """

    def delete(self, run: str, paths: Sequence[str]) -> None:
        """Also remove the run's folder, if that leaves it empty."""

    def close(self) -> None: ...


def open_to_append(path: str) -> BinaryIO:
    return open(path, "ab", opener=open_private)


class FolderStore:
    def __init__(self, root: str) -> None:
        self.location = root

    def names(self) -> list[str]:
        return os.listdir(self.location) if os.path.isdir(self.location) else []

    def record(self, run: str, name: str) -> bytes | None:
        path = os.path.join(self.location, run, name)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), open(path, "rb") as file:
            return file.read()
        return None

    def copy(self, run: str, wanted: Sequence[tuple[Range, str]]) -> None:
        for (name, start, end), target in wanted:
            path = os.path.join(self.location, run, os.path.basename(name))
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                file.seek(start)
                with open_to_append(target) as copy:
                    while block := file.read(min(_BLOCK_BYTES, end - start)):
                        start += copy.write(block)
            if start < end:
                raise Vanished(name)

    def contents(self, run: str) -> Iterator[tuple[str, str, int]]:
        folder = os.path.join(self.location, run)
        if not stat.S_ISDIR(os.lstat(folder).st_mode):
            yield "", "", 0
            return
        for name in os.listdir(folder):
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(os.path.join(folder, name))
                is_file = stat.S_ISREG(status.st_mode)
                yield name, name.removesuffix(".draft") if is_file else "", status.st_size

    def delete(self, run: str, paths: Sequence[str]) -> None:
        folder = os.path.join(self.location, run)
        for path in paths:
            os.unlink(os.path.join(folder, path))
        if not (os.path.islink(folder) or os.path.isfile(folder) or os.listdir(folder)):
            os.rmdir(folder)

    def close(self) -> None: ...
