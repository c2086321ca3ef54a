"""Saving an RDD as a folder with one file for each partition."""

import contextlib
import importlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

from dstreams.engine.cluster import SharedFolder
from dstreams.engine.operators import Apply
from dstreams.pipeline.flow import Flow, Portion
from dstreams.pipeline.loops import Chunks
from dstreams.pipeline.sites import calling_site
from dstreams.rdd.conf import flag_setting
from dstreams.rdd.pickle_files import pickle_blocks
from dstreams.rdd.piping import Piping
from dstreams.storage.durable import sync
from dstreams.storage.lines import COMPRESSION_MODULES
from dstreams.storage.paths import path_or_url
from dstreams.storage.urls import inside, is_url, locate

Encoder = Callable[[Flow], Iterator[bytes]]

_SUFFIXES = {
    "org.apache.hadoop.io.compress.GzipCodec": ".gz",
    "org.apache.hadoop.io.compress.BZip2Codec": ".bz2",
    "gzip": ".gz",
    "bzip2": ".bz2",
    "xz": ".xz",
}
# Hadoop's level. Python's default of 9 takes several times as long, for a few percent.
_GZIP_LEVEL = 6


class Saving(Piping):
    def saveAsTextFile(
        self, path: str | os.PathLike[str], compressionCodecClass: str | None = None
    ) -> None:
        """Write each record as a line. A local folder appears whole or not at all."""
        if compressionCodecClass and compressionCodecClass not in _SUFFIXES:
            raise ValueError(
                f"dstreams has no codec {compressionCodecClass}. Use one of {', '.join(_SUFFIXES)}."
            )
        self._save(path, text_blocks, _SUFFIXES.get(compressionCodecClass or "", ""))

    def saveAsPickleFile(self, path: str | os.PathLike[str], batchSize: int = 10) -> None:
        """Write the records for `sc.pickleFile`. Batches are sized by bytes, not `batchSize`."""
        self._save(path, pickle_blocks, "")

    def _save(self, path: str | os.PathLike[str], encode: Encoder, suffix: str) -> None:
        target = path_or_url(path)
        must_be_new = flag_setting(self.ctx._conf, "spark.hadoop.validateOutputSpecs", True)
        if not is_url(target):
            self.ctx._check_nodes(SharedFolder(os.path.dirname(target), "The output folder"))
        with (_url_folder if is_url(target) else _local_folder)(target, must_be_new) as folder:
            write = partial(_write_part, folder, encode, suffix)
            self._then(Apply(write, calling_site())).collect()
            with _created(folder, "_SUCCESS"):
                pass


def text_blocks(flow: Flow) -> Iterator[bytes]:
    for rows in flow.portions(Portion(count=1024)):
        if bytes in set(map(type, rows)):
            lines = [r if type(r) is bytes else str(r).encode(errors="replace") for r in rows]
            yield b"\n".join([*lines, b""])
        else:
            yield "\n".join([*map(str, rows), ""]).encode(errors="replace")


def _exists_already(folder: str) -> FileExistsError:
    return FileExistsError(f"{folder} already exists. Remove it, or save somewhere else.")


@contextlib.contextmanager
def _local_folder(folder: str, must_be_new: bool) -> Iterator[str]:
    is_new = not os.path.lexists(folder)
    if must_be_new and not is_new:
        raise _exists_already(folder)
    parent, name = os.path.split(folder)
    draft = os.path.join(parent, f".{name}.{secrets.token_hex(4)}")
    os.makedirs(draft)
    try:
        yield draft
        if is_new:
            sync(draft)
            os.rename(draft, folder)
            sync(parent)
        else:
            for file in sorted(os.listdir(draft), reverse=True):  # _SUCCESS comes last.
                os.replace(os.path.join(draft, file), os.path.join(folder, file))
            sync(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def _url_folder(url: str, must_be_new: bool) -> Iterator[str]:
    """Object stores cannot rename, so only _SUCCESS shows that the folder is whole."""
    system, path = locate(url)
    is_new = not system.exists(path)
    if must_be_new and not is_new:
        raise _exists_already(url)
    system.makedirs(path, exist_ok=True)
    try:
        yield url
    except BaseException:
        if is_new:
            with contextlib.suppress(OSError):
                system.invalidate_cache()
                system.rm(path, recursive=True)
        raise


@contextlib.contextmanager
def _created(folder: str, name: str) -> Iterator[BinaryIO]:
    if is_url(folder):
        system, path = locate(inside(folder, name))
        with system.open(path, "wb") as remote:
            yield remote
    else:
        with open(os.path.join(folder, name), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())


def _write_part(folder: str, encode: Encoder, suffix: str, index: int, flow: Flow) -> Chunks:
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(_created(folder, f"part-{index:05}{suffix}"))
        if suffix:
            module = importlib.import_module(COMPRESSION_MODULES[suffix])
            options = {"compresslevel": _GZIP_LEVEL} if suffix == ".gz" else {}
            file = stack.enter_context(module.open(file, "wb", **options))
        for block in encode(flow):
            file.write(block)
    return []
