"""The methods of SparkContext that give files and modules to the workers."""

import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial

from dstreams.rdd.context_inputs import Path
from dstreams.rdd.context_jobs import ContextJobs
from dstreams.rdd.spark_files import SparkFiles
from dstreams.storage.paths import path_or_url
from dstreams.storage.urls import file_name, is_url, is_web, locate, open_for_reading


class ContextFiles(ContextJobs):
    """Each file is copied as it is now. `SparkFiles.get(name)` finds the copy."""

    PACKAGE_EXTENSIONS = (".zip", ".egg", ".jar")

    def __init__(self) -> None:
        # Where each name came from.
        self._added_files: dict[str, str] = {}
        self._added_archives: dict[str, str] = {}
        self._import_paths: list[str] = []

    @property
    def listFiles(self) -> list[str]:
        return [_as_url(source) for source in self._added_files.values()]

    @property
    def listArchives(self) -> list[str]:
        return [_as_url(source) for source in self._added_archives.values()]

    def addFile(self, path: Path, recursive: bool = False) -> None:
        """Copy a file, or with `recursive` a folder, from a path or an fsspec URL."""
        source = path_or_url(path)
        self._add(self._added_files, source, file_name(source), partial(_copy, recursive))

    def addArchive(self, path: Path) -> None:
        """Unpack a zip or tar file into a folder named as the file, or as given after a `#`."""
        source, _, name = os.fspath(path).partition("#")
        if "/" in name or name in (".", ".."):
            raise ValueError(f"{name!r} cannot name an archive's folder. Use a plain name.")
        source = path_or_url(source)
        self._add(self._added_archives, source, name or file_name(source), _unpack)

    def addPyFile(self, path: Path) -> None:
        """Make a .py file, or the modules in a zip file, importable here and in the workers."""
        name = file_name(path_or_url(path))
        self.addFile(path)
        entry = SparkFiles.get(name)
        if not name.lower().endswith(self.PACKAGE_EXTENSIONS):
            # A folder of its own, since workers look for new modules only when sys.path changes.
            folder = tempfile.mkdtemp(prefix="module-", dir=self.runtime.scratch)
            os.symlink(entry, os.path.join(folder, name))
            self._ship(entry := folder)
        self._import_paths.append(entry)
        sys.path.insert(1, entry)
        importlib.invalidate_caches()

    def _add(
        self, added: dict[str, str], source: str, name: str, fetch: Callable[[str, str], None]
    ) -> None:
        if added.get(name) == source:
            return
        target = SparkFiles.get(name)
        if os.path.lexists(target):
            raise ValueError(f"A file named {name} has been added already. Rename {source}.")
        if not is_url(source) and not os.path.exists(source):
            raise FileNotFoundError(f"{source} does not exist. Check the path.")
        with tempfile.TemporaryDirectory(dir=self.runtime.scratch) as folder:
            draft = os.path.join(folder, "draft")
            fetch(source, draft)
            os.rename(draft, target)
        self._ship(target)
        added[name] = source

    def _ship(self, path: str) -> None:
        if self.runtime.cluster:
            self.runtime.cluster.ship(path)

    def _forget_modules(self) -> None:
        sys.path[:] = [entry for entry in sys.path if entry not in self._import_paths]


def _as_url(source: str) -> str:
    return source if is_url(source) else f"file://{source}"


def _copy(recursive: bool, source: str, target: str) -> None:
    system, path = locate(source) if is_url(source) else (os.path, source)
    if is_web(source) or not system.isdir(path):
        with open_for_reading(source) as original, open(target, "wb") as copy:
            shutil.copyfileobj(original, copy)
        # As in Spark, so that `pipe` can run it.
        os.chmod(target, 0o700)
    elif not recursive:
        raise IsADirectoryError(f"{source} is a folder. Use addFile(path, recursive=True).")
    elif is_url(source):
        system.get(path, target, recursive=True)
    else:
        shutil.copytree(source, target)


def _unpack(source: str, target: str) -> None:
    import tarfile
    import zipfile

    archive = f"{target}.archive"
    _copy(False, source, archive)
    os.mkdir(target)
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            tar.extractall(target, filter="data")
    elif zipfile.is_zipfile(archive):
        shutil.unpack_archive(archive, target, "zip")
    else:
        raise ValueError(f"{source} is neither a zip nor a tar file. Use addFile for it.")
