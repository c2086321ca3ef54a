"""The files and modules that a program gives to its workers."""

import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial

from dstreams.rdd.primitives import Path
from dstreams.rdd.runtime import Runtime
from dstreams.rdd.spark_files import SparkFiles
from dstreams.storage.paths import path_or_url
from dstreams.storage.urls import file_name, is_url, is_web, locate, open_for_reading

PACKAGE_EXTENSIONS = (".zip", ".egg", ".jar")


class AddedFiles:
    """Each file is copied as it is now. `SparkFiles.get(name)` finds the copy."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # The URL that each name came from.
        self.files: dict[str, str] = {}
        self.archives: dict[str, str] = {}
        self._import_paths: list[str] = []

    def add_file(self, path: Path, recursive: bool = False) -> None:
        source = path_or_url(path)
        self._add(self.files, source, file_name(source), partial(_copy, recursive))

    def add_archive(self, path: Path) -> None:
        source, _, name = os.fspath(path).partition("#")
        if "/" in name or name in (".", ".."):
            raise ValueError(f"{name!r} cannot name an archive's folder. Use a plain name.")
        source = path_or_url(source)
        self._add(self.archives, source, name or file_name(source), _unpack)

    def add_module(self, path: Path) -> None:
        name = file_name(path_or_url(path))
        self.add_file(path)
        entry = SparkFiles.get(name)
        if not name.lower().endswith(PACKAGE_EXTENSIONS):
            # A folder of its own, since workers look for new modules only when sys.path changes.
            folder = tempfile.mkdtemp(prefix="module-", dir=self._runtime.scratch)
            os.symlink(entry, os.path.join(folder, name))
            self._ship(entry := folder)
        self._import_paths.append(entry)
        sys.path.insert(1, entry)
        importlib.invalidate_caches()

    def _add(
        self, added: dict[str, str], source: str, name: str, fetch: Callable[[str, str], None]
    ) -> None:
        url = source if is_url(source) else f"file://{source}"
        if added.get(name) == url:
            return
        target = SparkFiles.get(name)
        if os.path.lexists(target):
            raise ValueError(f"A file named {name} has been added already. Rename {source}.")
        if not is_url(source) and not os.path.exists(source):
            raise FileNotFoundError(f"{source} does not exist. Check the path.")
        with tempfile.TemporaryDirectory(dir=self._runtime.scratch) as folder:
            draft = os.path.join(folder, "draft")
            fetch(source, draft)
            os.rename(draft, target)
        self._ship(target)
        added[name] = url

    def _ship(self, path: str) -> None:
        if self._runtime.cluster:
            self._runtime.cluster.ship(path)

    def forget_modules(self) -> None:
        sys.path[:] = [entry for entry in sys.path if entry not in self._import_paths]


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
