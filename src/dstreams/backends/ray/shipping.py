"""Copies the script's modules, and the files that it adds, to the other nodes."""

import contextlib
import io
import os
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ray

from dstreams.backends.ray.peers import result_of
from dstreams.errors import ClusterError
from dstreams.sites import PACKAGE_FOLDER

MAX_MODULE_BYTES = 100 << 20

_ROOT = "bundle"


class Bundle(NamedTuple):
    """A file or folder, as a tar file in the object store."""

    target: str
    contents: Any

    def unpack(self, scratch: str) -> None:
        """Unless it is there: the workers of a node share one copy."""
        if os.path.lexists(self.target):
            return
        os.makedirs(os.path.dirname(self.target), exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch) as draft:
            with tarfile.open(fileobj=io.BytesIO(result_of(self.contents))) as tar:
                tar.extractall(draft, filter="tar")
            try:
                os.rename(os.path.join(draft, _ROOT), self.target)
            except OSError:
                if not os.path.lexists(self.target):
                    raise


class CodeShipper:
    """The driver's side. Nothing is packed until a worker is on another node."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._waiting: list[str] = []
        self._copies: dict[str, str | None] = {}
        self._packed: list[Bundle] = []

    def add(self, path: str) -> None:
        self._waiting.append(path)

    def since(self, count: int) -> list[Bundle]:
        while self._waiting:
            path = self._waiting.pop(0)
            with self._packing(path) as tar:
                tar.add(path, _ROOT)
        return self._packed[count:]

    def import_path(self) -> list[str]:
        """What another node has for the entries of `sys.path`, besides its own installation."""
        for entry in sys.path:
            if entry not in self._copies:
                self._copies[entry] = self._copy(os.path.abspath(entry))
        return [copy for entry in sys.path if (copy := self._copies.get(entry))]

    def _copy(self, entry: str) -> str | None:
        if Path(entry).is_relative_to(self._scratch):
            return entry
        if _is_installed(entry) or not os.path.exists(entry):
            return None
        files = list(_modules_in(Path(entry))) if os.path.isdir(entry) else [Path(entry)]
        if sum(file.stat().st_size for file in files) > MAX_MODULE_BYTES:
            raise ClusterError(
                f"The modules and packages in {entry} are over {MAX_MODULE_BYTES >> 20} MB, too "
                "much to send to every node. Move data out of them, or install them on the nodes."
            )
        if not files:
            return None
        target = os.path.join(self._scratch, f"modules-{len(self._copies)}")
        with self._packing(target) as tar:
            for file in files:
                tar.add(file.resolve(), str(_ROOT / file.relative_to(entry)))
        return target

    @contextlib.contextmanager
    def _packing(self, target: str) -> Iterator[tarfile.TarFile]:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            yield tar
        self._packed.append(Bundle(target, ray.put(buffer.getvalue())))


def _is_installed(entry: str) -> bool:
    path = Path(entry)
    # The `pyspark` names are in a folder that is on no node's own path.
    if path.is_relative_to(PACKAGE_FOLDER):
        return False
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _modules_in(folder: Path) -> Iterator[Path]:
    """Modules, packages with their data files, and the code of imported namespace packages."""
    for path in folder.iterdir():
        if path == Path(PACKAGE_FOLDER):
            continue
        if path.suffix in (".py", ".so"):
            found = [path]
        elif os.path.exists(path / "__init__.py"):
            found = [file for file in path.rglob("*") if "__pycache__" not in file.parts]
        elif str(path) in getattr(sys.modules.get(path.name), "__path__", ()):
            found = list(path.rglob("*.py"))
        else:
            continue
        yield from (file for file in found if os.path.isfile(file) and os.access(file, os.R_OK))
