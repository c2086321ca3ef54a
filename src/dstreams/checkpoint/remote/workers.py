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

from dstreams.checkpoint.remote.pieces import (
    Piece,
    covering,
    extension,
)
from dstreams.checkpoint.remote.store import TRANSFER_THREADS, ObjectStore
from dstreams.engine.cluster import Probe
from dstreams.errors import CheckpointError, ClusterError, DamagedDataError
from dstreams.redaction import redact_url
from dstreams.storage.entries import Extent, entries_from
from dstreams.storage.remote_files import Fetched

# A listing may be out of date by the time that it ends, since pieces are merged and deleted.
_LISTINGS = 3


class WorkerTransfers:
    def __init__(self, store: ObjectStore, run: str, term: int) -> None:
        self._store, self._run, self._term = store, run, term
        self._own: dict[str, list[Piece]] = {}
        self._listed: defaultdict[str, set[Piece]] = defaultdict(set)
        self._pool = ThreadPoolExecutor(TRANSFER_THREADS, "dstreams-transfer")

    def upload(self, path: str) -> None:
        """The driver deletes the pieces that this replaces."""
        folder, file = os.path.split(path)
        chain = self._own.get(file, [])
        new = extension(chain, file, self._term, os.path.getsize(path))
        list(self._pool.map(partial(self._store.upload, self._run, folder), new))
        self._own[file] = [piece for piece in chain if piece.start < new[0].start] + new

    def forget(self, path: str) -> None:
        self._own.pop(os.path.basename(path), None)

    def download(self, extents: Sequence[Extent]) -> list[Fetched]:
        found = self._read(extents)
        for _ in range(_LISTINGS):
            if not (rest := [extent for extent in extents if extent not in found]):
                break
            self._listed = self._store.pieces(self._run)
            found |= self._read(rest)
        return [found.get(extent) for extent in extents]

    def _read(self, extents: Sequence[Extent]) -> dict[Extent, list[bytes]]:
        """Those that the last listing leads to."""
        covers = {
            extent: cover
            for extent in extents
            if (cover := covering(self._listed[os.path.basename(extent.path)], *extent[1:]))
        }
        pieces = list({stretch.piece for cover in covers.values() for stretch in cover})
        downloads = self._pool.map(partial(self._store.download, self._run), pieces)
        contents = dict(zip(pieces, downloads, strict=True))
        found = {}
        for extent, cover in covers.items():
            # Without one of its pieces, the extent is cut short or fails its checksum.
            data = b"".join(stretch.cut_from(contents[stretch.piece] or b"") for stretch in cover)
            with contextlib.suppress(DamagedDataError):
                found[extent] = list(entries_from(io.BytesIO(data), extent))
        return found


@dataclass
class SharedUrl:
    """The requirement that every worker can read and write a run."""

    url: str
    run: str
    term: int
    folder: str
    concerns_drivers_node = True

    @contextlib.contextmanager
    def probing(self) -> Iterator[Probe]:
        yield self._probe

    def refusal(self, node: str, problem: str) -> ClusterError:
        return ClusterError(
            f"Node {node} cannot use the checkpoint {redact_url(self.url)}. {problem}. Give "
            "every node the store's package, address and keys: in its environment, or with "
            "--conf spark.executorEnv.NAME=VALUE."
        )

    def open_store(self) -> WorkerTransfers:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        return WorkerTransfers(ObjectStore(self.url), self.run, self.term)

    def _probe(self) -> str | None:
        try:
            objects = ObjectStore(self.url).objects
            if objects.get(f"locks/{self.term}") is None:
                return "It sees another store at that URL"
            # Named like a piece of a task's file, so that the driver or pruning deletes it.
            piece = Piece(f"{secrets.token_hex(4)}-0.0", self.term, 0, 0)
            objects.put(piece.address(self.run), b"")
        except CheckpointError as error:
            return str(error).rstrip(".")
        objects.close()
        return None
