"""A checkpoint's records and files as objects: for its driver, its workers and its readers."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from dstreams.checkpoint.manifest import Range
from dstreams.checkpoint.remote.objects import Objects
from dstreams.checkpoint.remote.pieces import Piece, Stretch, covering
from dstreams.checkpoint.remote.versions import RecordVersion
from dstreams.checkpoint.store import Vanished, open_to_append
from dstreams.errors import DamagedDataError

TRANSFER_THREADS = 8


class ObjectStore:
    """Any thread may call."""

    def __init__(self, url: str) -> None:
        self.objects = Objects(url)
        self.location = self.objects.location

    def versions(self, run: str) -> list[RecordVersion]:
        return list(filter(None, map(RecordVersion.named, self.objects.list(run))))

    def latest_version(self, run: str, record: str) -> RecordVersion | None:
        return max((one for one in self.versions(run) if one.record == record), default=None)

    def pieces(self, run: str) -> defaultdict[str, set[Piece]]:
        """By the name of their file."""
        pieces: defaultdict[str, set[Piece]] = defaultdict(set)
        for piece in filter(None, map(Piece.named, self.objects.list(f"{run}/data"))):
            pieces[piece.file].add(piece)
        return pieces

    def upload(self, run: str, folder: str, piece: Piece) -> None:
        path, data = os.path.join(folder, piece.file), b""
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            file.seek(piece.start)
            data = file.read(piece.end - piece.start)
        if len(data) < piece.end - piece.start:
            raise DamagedDataError(f"{path} was removed or cut short while in use.")
        self.objects.put(piece.address(run), data)

    def download(self, run: str, piece: Piece) -> bytes | None:
        """None if it is missing or has the wrong size."""
        size = piece.end - piece.start
        data = self.objects.get(piece.address(run)) if size else b""
        return data if data is not None and len(data) == size else None

    def names(self) -> list[str]:
        return self.objects.list()

    def record(self, run: str, name: str) -> bytes | None:
        if not (version := self.latest_version(run, name)):
            return None
        if (data := self.objects.get(f"{run}/{version.name}")) is None:
            raise Vanished(name)
        return data

    def copy(self, run: str, wanted: Sequence[tuple[Range, str]]) -> None:
        pieces = self.pieces(run)
        stretches: list[Stretch] = []
        targets: list[str] = []
        for (name, start, end), target in wanted:
            if (cover := covering(pieces[name], start, end)) is None:
                raise Vanished(name)
            stretches += cover
            targets += [target] * len(cover)

        def fetch(stretch: Stretch) -> bytes:
            if (data := self.download(run, stretch.piece)) is None:
                raise Vanished(stretch.piece.file)
            return stretch.cut_from(data)

        with ThreadPoolExecutor(TRANSFER_THREADS) as pool:
            for target, data in zip(targets, pool.map(fetch, stretches), strict=True):
                with open_to_append(target) as copy:
                    copy.write(data)

    def contents(self, run: str) -> Iterator[tuple[str, str, int]]:
        for name in self.objects.list(run):
            if name != "data":
                yield name, version.record if (version := RecordVersion.named(name)) else "", 0
        for name in self.objects.list(f"{run}/data"):
            piece = Piece.named(name) or Piece("", 0, 0, 0)
            yield f"data/{name}", piece.file, piece.end - piece.start

    def delete(self, run: str, paths: Sequence[str]) -> None:
        with ThreadPoolExecutor(TRANSFER_THREADS) as pool:
            list(pool.map(self.objects.delete, (f"{run}/{path}" for path in paths)))

    def close(self) -> None:
        self.objects.close()
