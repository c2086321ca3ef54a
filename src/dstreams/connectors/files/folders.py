"""Sinks that make a folder for each batch. It appears by one rename, so it is never half there."""

import contextlib
import glob
import os
import re
import secrets
from collections.abc import Callable, Iterable
from typing import BinaryIO

from dstreams.errors import DamagedDataError
from dstreams.rdd.rdd import RDD
from dstreams.storage.durable import make_folder, sync
from dstreams.streaming.sink import Delivery, Sink


class FolderSink(Sink):
    """Stages files beside their destination, so that publishing only has to rename them."""

    staged_knows_destination = True
    extension = ""
    # Spark's layout has a file for every partition and a _SUCCESS, also in an empty batch.
    has_sparks_layout = False

    def destination(self, delivery: Delivery) -> str:
        raise NotImplementedError

    def batch_names(self, delivery: Delivery) -> str:
        """A regular expression for the names of this sink's batches."""
        raise NotImplementedError

    def stage_file(
        self, delivery: Delivery, write: Callable[[BinaryIO], None]
    ) -> list[tuple[int, str, str]]:
        if os.path.lexists(destination := self.destination(delivery)):
            self.check_history(delivery)
            raise FileExistsError(f"{destination} already exists. Move it, or save elsewhere.")
        staging = _staging(delivery, destination)
        path = os.path.join(staging, f"{delivery.time}-{secrets.token_hex(8)}")
        make_folder(staging)
        with open(path, "xb") as file:
            write(file)
            file.flush()
            if not (os.fstat(file.fileno()).st_size or self.has_sparks_layout):
                return []
            os.fsync(file.fileno())
        sync(staging)
        return [(delivery.partition, path, destination)]

    def check_history(self, delivery: Delivery) -> None:
        self._checked_mark(delivery, self.destination(delivery))

    def _checked_mark(self, delivery: Delivery, destination: str) -> "_Mark":
        mark, folder = (
            _Mark(_staging(delivery, destination), delivery),
            os.path.dirname(destination),
        )
        mark.check(destination)
        if mark.is_missing and delivery.previous and delivery.is_durable:
            parts = glob.iglob(os.path.join("*", "part-*"), root_dir=folder)
            refuse_unmarked(delivery, self.batch_names(delivery), parts, folder)
        return mark

    def publish(self, delivery: Delivery, staged: RDD) -> None:
        parts = staged.collect()
        # Where they were staged for, even if the program now saves elsewhere.
        destination = parts[0][2] if parts else self.destination(delivery)
        staging = _staging(delivery, destination)
        if parts:
            names = {path: f"part-{number:05}{self.extension}" for number, path, _ in parts}
            self._publish_files(delivery, names, destination)
        elif self.has_sparks_layout and not os.path.lexists(destination):
            make_folder(draft := os.path.join(staging, str(delivery.time)))
            self._reveal(draft, destination)
        _clear(staging, delivery.time)

    def _publish_files(self, delivery: Delivery, names: dict[str, str], destination: str) -> None:
        mark = self._checked_mark(delivery, destination)
        if mark.is_published:  # A reader may have moved the batch away since.
            return
        draft = os.path.join(mark.folder, str(delivery.time))
        moves = {path: os.path.join(draft, name) for path, name in names.items()}
        lost = [path for path, to in moves.items() if not any(map(os.path.exists, (path, to)))]
        if not lost:
            mark.claim()
            os.makedirs(draft, exist_ok=True)
            for path in filter(os.path.exists, moves):
                os.rename(path, moves[path])
            self._reveal(draft, destination)
        elif len(lost) < len(moves) or not os.path.isdir(destination):
            raise DamagedDataError(
                f"{lost[0]} holds committed output, and is missing, with no sign that it was "
                "published. Put it back, or mount its disk."
            )
        mark.confirm()

    def _reveal(self, draft: str, destination: str) -> None:
        if self.has_sparks_layout:
            open(os.path.join(draft, "_SUCCESS"), "wb").close()
        sync(draft)
        os.rename(draft, destination)
        sync(os.path.dirname(destination))


def refuse_unmarked(delivery: Delivery, names: str, parts: Iterable[str], folder: str) -> None:
    """Only a new or emptied folder may lack the mark, since it holds no other history."""
    if any(re.fullmatch(names, os.path.basename(os.path.dirname(part))) for part in parts):
        delivery.check_follows(None, folder)


def _staging(delivery: Delivery, destination: str) -> str:
    return os.path.join(os.path.dirname(destination), f".staging-{delivery.run}-{delivery.sink}")


class _Mark:
    """A file named `claimed.TOKEN` or `published.TOKEN`. Renaming it is a compare-and-set."""

    def __init__(self, folder: str, delivery: Delivery) -> None:
        self.folder = folder
        self._delivery = delivery
        self._name: str | None = None

    @property
    def is_missing(self) -> bool:
        return self._name is None

    @property
    def is_published(self) -> bool:
        return self._name == f"published.{self._delivery.token}"

    def check(self, destination: str) -> None:
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        for name in (name for name in names if name.startswith(("claimed.", "published."))):
            self._delivery.check_follows(name.partition(".")[2], os.path.dirname(destination))
            self._name = name

    def claim(self) -> None:
        self._set("claimed")

    def confirm(self) -> None:
        self._set("published")
        if self._name:
            sync(self.folder)

    def _set(self, step: str) -> None:
        if not self._delivery.is_durable:
            return
        name = f"{step}.{self._delivery.token}"
        if self._name is None:
            make_folder(self.folder)
            # One blank line: cleaners remove empty files, and some readers take every file.
            with open(os.path.join(self.folder, name), "wb") as file:
                file.write(b"\n")
        else:
            try:
                os.rename(os.path.join(self.folder, self._name), os.path.join(self.folder, name))
            except FileNotFoundError:
                self.check(self.folder)  # A copy of the job has moved it.
                raise
        self._name = name


def _clear(staging: str, time: int) -> None:
    """Remove what failed attempts have left, but nothing that a later driver has staged."""
    with contextlib.suppress(OSError):  # There is no such folder, or it holds the mark.
        for name in os.listdir(staging):
            stamp, is_file, _ = name.partition("-")
            if is_file and stamp.isdecimal() and int(stamp) <= time:
                os.unlink(os.path.join(staging, name))
        os.rmdir(staging)
