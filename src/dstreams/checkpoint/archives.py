"""A checkpoint seen from outside its driver. Nothing here takes the lock, or writes to a run."""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, Protocol

from dstreams.checkpoint.manifest import Range
from dstreams.checkpoint.remote.pieces import Piece, Stretch, covering, download, pieces_by_file
from dstreams.checkpoint.remote.versions import RecordVersion, latest_version
from dstreams.checkpoint.stores import LocalStore
from dstreams.storage.durable import open_private
from dstreams.storage.paths import local_path
from dstreams.storage.urls import is_url

_BLOCK_BYTES = 1 << 20
_THREADS = 8


class Vanished(Exception):
    """Something listed is not there. The driver may have replaced it meanwhile."""


class Archive(Protocol):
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


def open_archive(location: str) -> Archive:
    return _RemoteArchive(location) if is_url(location) else _LocalArchive(local_path(location))


def _appending(path: str) -> BinaryIO:
    return open(path, "ab", opener=open_private)


class _LocalArchive:
    def __init__(self, root: str) -> None:
        self.location = root

    def names(self) -> list[str]:
        return os.listdir(self.location) if os.path.isdir(self.location) else []

    def record(self, run: str, name: str) -> bytes | None:
        with contextlib.suppress(NotADirectoryError):
            return LocalStore(self.location).read(run, name)
        return None

    def copy(self, run: str, wanted: Sequence[tuple[Range, str]]) -> None:
        for (name, start, end), target in wanted:
            path = os.path.join(self.location, run, os.path.basename(name))
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                file.seek(start)
                with _appending(target) as copy:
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


class _RemoteArchive:
    def __init__(self, url: str) -> None:
        from dstreams.checkpoint.remote.objects import Objects

        self._objects = Objects(url)
        self.location = self._objects.location

    def names(self) -> list[str]:
        return self._objects.list()

    def record(self, run: str, name: str) -> bytes | None:
        if not (version := latest_version(self._objects, run, name)):
            return None
        if (data := self._objects.get(f"{run}/{version.name}")) is None:
            raise Vanished(name)
        return data

    def copy(self, run: str, wanted: Sequence[tuple[Range, str]]) -> None:
        pieces = pieces_by_file(self._objects, run)
        stretches: list[Stretch] = []
        targets: list[str] = []
        for (name, start, end), target in wanted:
            if (cover := covering(pieces[name], start, end)) is None:
                raise Vanished(name)
            stretches += cover
            targets += [target] * len(cover)

        def fetch(stretch: Stretch) -> bytes:
            if (data := download(self._objects, run, stretch.piece)) is None:
                raise Vanished(stretch.piece.file)
            return stretch.cut_from(data)

        with ThreadPoolExecutor(_THREADS) as pool:
            for target, data in zip(targets, pool.map(fetch, stretches), strict=True):
                with _appending(target) as copy:
                    copy.write(data)

    def contents(self, run: str) -> Iterator[tuple[str, str, int]]:
        for name in self._objects.list(run):
            if name != "data":
                yield name, version.record if (version := RecordVersion.named(name)) else "", 0
        for name in self._objects.list(f"{run}/data"):
            piece = Piece.named(name) or Piece("", 0, 0, 0)
            yield f"data/{name}", piece.file, piece.end - piece.start

    def delete(self, run: str, paths: Sequence[str]) -> None:
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(self._objects.delete, (f"{run}/{path}" for path in paths)))

    def close(self) -> None:
        self._objects.close()
