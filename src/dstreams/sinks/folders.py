"""Sinks that make a folder for each batch. It appears by one rename, so it is never half there."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from typing import Any, BinaryIO

from dstreams.errors import DamagedDataError
from dstreams.rdd.dataset import RDD
from dstreams.sinks.contract import Delivery, Sink
from dstreams.storage.durable import sync


class FolderSink(Sink):
    """Stages files beside their destination, so that publishing only has to rename them."""

    extension = ""
    # Spark's layout has a file for every partition and a _SUCCESS, also in an empty batch.
    has_sparks_layout = False

    def destination(self, delivery: Delivery) -> str:
        raise NotImplementedError

    def write_part(self, file: BinaryIO, records: Iterator[Any]) -> None:
        raise NotImplementedError

    def stage(self, delivery: Delivery, records: Iterator[Any]) -> list[tuple[int, str, str]]:
        if os.path.lexists(destination := self.destination(delivery)):
            raise FileExistsError(f"{destination} already exists. Move it, or save elsewhere.")
        staging, name = self._staging(delivery), f"{delivery.time}-{secrets.token_hex(8)}"
        os.makedirs(staging, exist_ok=True)
        with open(os.path.join(staging, name), "xb") as file:
            self.write_part(file, records)
            file.flush()
            if not (os.fstat(file.fileno()).st_size or self.has_sparks_layout):
                return []
            os.fsync(file.fileno())
        sync(staging)
        sync(os.path.dirname(staging))
        return [(delivery.partition, os.path.join(staging, name), destination)]

    def publish(self, delivery: Delivery, staged: RDD) -> None:
        parts = staged.collect()
        staging, destination = self._staging(delivery), self.destination(delivery)
        if parts:  # Where they were staged for, even if the program now saves elsewhere.
            staging, destination = os.path.dirname(parts[0][1]), parts[0][2]
        draft = os.path.join(staging, str(delivery.time))
        # Once published, the staged files are gone. So a reader may move the batch away, and a
        # second call still knows not to make it again.
        moves = {p: os.path.join(draft, f"part-{n:05}{self.extension}") for n, p, _ in parts}
        lost = [path for path, to in moves.items() if not any(map(os.path.exists, (path, to)))]
        if 0 < len(lost) < len(moves):
            raise DamagedDataError(
                f"{lost[0]} holds committed output, and was removed before it was published. "
                "Put it back."
            )
        for path in filter(os.path.exists, moves):
            os.makedirs(draft, exist_ok=True)
            os.rename(path, moves[path])
        if self.has_sparks_layout and not parts and not os.path.lexists(destination):
            os.makedirs(draft, exist_ok=True)
        if os.path.exists(draft):
            if self.has_sparks_layout:
                open(os.path.join(draft, "_SUCCESS"), "wb").close()
            sync(draft)
            os.rename(draft, destination)
            sync(os.path.dirname(destination))
        _clear(staging, delivery.time)

    def _staging(self, delivery: Delivery) -> str:
        parent = os.path.dirname(self.destination(delivery))
        return os.path.join(parent, f".staging-{delivery.run}-{delivery.sink}")


def _clear(staging: str, time: int) -> None:
    """Remove what failed attempts have left, but nothing that a later driver has staged."""
    with contextlib.suppress(OSError):  # There is no such folder, or it is still in use.
        for name in os.listdir(staging):
            stamp, is_file, _ = name.partition("-")
            if is_file and stamp.isdecimal() and int(stamp) <= time:
                os.unlink(os.path.join(staging, name))
        os.rmdir(staging)
