"""A worker's access to a checkpoint at a URL: it uploads its own files, and reads anyone's."""

import contextlib
import io
import os
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from dstreams.checkpoint.remote.objects import Objects, without_secrets
from dstreams.checkpoint.remote.pieces import Piece, chain_of, extension, pieces_by_file, upload
from dstreams.engine.cluster import Probe
from dstreams.errors import CheckpointError, ClusterError, DamagedDataError
from dstreams.storage.entries import Extent, entries_from
from dstreams.storage.remote_files import Fetched, vaults

_THREADS = 8
# A listing may be out of date by the time that it ends, since pieces are merged and deleted.
_LISTINGS = 3


class RemoteVault:
    def __init__(self, objects: Objects, run: str, term: int) -> None:
        self._objects, self._run, self._term = objects, run, term
        self._own: dict[str, list[Piece]] = {}
        self._listed: defaultdict[str, set[Piece]] = defaultdict(set)
        self._pool = ThreadPoolExecutor(_THREADS, "dstreams-vault")

    def deposit(self, path: str) -> None:
        """The driver deletes the pieces that this replaces."""
        folder, file = os.path.split(path)
        chain = self._own.get(file, [])
        new = extension(chain, file, self._term, os.path.getsize(path))
        list(self._pool.map(partial(upload, self._objects, self._run, folder), new))
        self._own[file] = [piece for piece in chain if piece.start < new[0].start] + new

    def forget(self, path: str) -> None:
        self._own.pop(os.path.basename(path), None)

    def withdraw(self, extents: Sequence[Extent]) -> list[Fetched]:
        found = self._read(extents)
        for _ in range(_LISTINGS):
            if not (rest := [extent for extent in extents if extent not in found]):
                break
            self._listed = pieces_by_file(self._objects, self._run)
            found |= self._read(rest)
        return [found.get(extent) for extent in extents]

    def _read(self, extents: Sequence[Extent]) -> dict[Extent, list[bytes]]:
        """Those that the last listing leads to."""
        covers = {extent: self._cover(extent) for extent in extents}
        pieces = list({piece for cover in covers.values() for piece in cover})
        addresses = [piece.address(self._run) for piece in pieces]
        contents = dict(zip(pieces, self._pool.map(self._objects.get, addresses), strict=True))
        found = {}
        for extent, cover in covers.items():
            file = io.BytesIO()
            for piece in cover:
                file.seek(piece.start - cover[0].start)
                file.write(contents[piece] or b"")
            if cover:
                file.seek(extent.start - cover[0].start)
                with contextlib.suppress(DamagedDataError):
                    found[extent] = list(entries_from(file, extent))
        return found

    def _cover(self, extent: Extent) -> list[Piece]:
        chain = chain_of(self._listed[os.path.basename(extent.path)])
        if not chain or chain[-1].end < extent.end:
            return []
        return [piece for piece in chain if piece.start < extent.end and piece.end > extent.start]


@dataclass
class SharedUrl:
    """The need that every worker can read and write a run. Its probe also opens their vaults."""

    url: str
    run: str
    term: int
    folder: str
    concerns_drivers_node = True

    @contextlib.contextmanager
    def probing(self) -> Iterator[Probe]:
        yield self._open

    def refusal(self, node: str, problem: str) -> ClusterError:
        return ClusterError(
            f"Node {node} cannot use the checkpoint {without_secrets(self.url)}. {problem}. Give "
            "every node the store's package, address and keys: in its environment, or with "
            "--conf spark.executorEnv.NAME=VALUE."
        )

    def _open(self) -> str | None:
        try:
            objects = Objects(self.url)
            if objects.get(f"locks/{self.term}") is None:
                return "It sees another store at that URL"
            # Named like a piece of a task's file, so that the driver or pruning deletes it.
            piece = Piece(f"{secrets.token_hex(4)}-0.0", self.term, 0, 0)
            objects.put(piece.address(self.run), b"")
        except CheckpointError as error:
            return str(error).rstrip(".")
        os.makedirs(self.folder, 0o700, exist_ok=True)
        vaults[self.folder] = RemoteVault(objects, self.run, self.term)
        return None
