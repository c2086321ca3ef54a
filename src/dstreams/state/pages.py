"""State in columns: a list of immutable pages, each an Arrow IPC file inside an entry.

Opening a table reads only its catalog. A page is mapped into memory and checked when it is first
used, so it takes no private memory, and a batch pays only for the rows that it takes from it.
"""

import io
import os
import struct
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from dstreams.engine.task import Task, current_task
from dstreams.frames.keys import HASH_NAME, Integers
from dstreams.state.versions import Catalog, Place, Version, entries_of, read_catalog
from dstreams.storage.entries import HEADER_BYTES, Extent, append_entries, check_entry
from dstreams.storage.remote_files import make_durable

_LEAST_PAGE_BYTES, _MOST_PAGE_BYTES = 4 << 10, 16 << 20
# Merging holds a few copies of a page.
_PAGES_IN_MEMORY_LIMIT = 32
# Smaller pages share a file with the catalogs, so that a small batch syncs only one.
_OWN_FILE_BYTES = 256 << 10
_SHARED_FILE_BYTES = 1 << 20
# A smaller page is kept ready to use, since it costs more to open than it holds.
_SMALL_BYTES = 64 << 10
# Entries are padded to this, so that a mapped column of any type is aligned.
_ALIGNMENT = 16
_FIRST_ENTRY = b"dstreams state pages"
_TYPES_LENGTH = struct.Struct("<I")


class _Contents:
    def __init__(self, extent: Extent) -> None:
        self.extent = extent
        self.arrays: dict[str, Any] = {}

    @cached_property
    def opened(self) -> tuple[pl.DataFrame, dict[str, pl.DataType]]:
        """The columns as they are stored, and the types of those that were written as others."""
        entry = _mapped(self.extent)
        (length,) = _TYPES_LENGTH.unpack_from(entry)
        start = _TYPES_LENGTH.size + length
        types = pl.read_ipc(entry[_TYPES_LENGTH.size : start].to_pybytes()).schema if length else {}
        arrow = entry[start + -length % _ALIGNMENT :]
        # The file ends with the digit 1, and zeros follow it.
        padding = _ALIGNMENT - len(arrow[-_ALIGNMENT:].to_pybytes().rstrip(b"\0"))
        reader = pa.ipc.open_file(arrow[: len(arrow) - padding])
        frame = pl.DataFrame(reader.read_all())
        if len(entry) < _SMALL_BYTES:
            return _typed(frame, types), {}
        return frame, dict(types)


class Page:
    """Rows that never change. The notes are JSON, and are known without reading the rows."""

    def __init__(self, contents: _Contents, rows: int, notes: dict[str, Any]) -> None:
        self._contents = contents
        self.extent = contents.extent
        self.rows = rows
        self.notes = notes

    @property
    def size(self) -> int:
        return self.extent.end - self.extent.start

    def with_notes(self, **changes: Any) -> "Page":
        return Page(self._contents, self.rows, self.notes | changes)

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        frame = self._contents.opened[0]
        return self._typed(frame.clone() if columns is None else frame[list(columns)])

    def slice(self, start: int, length: int) -> pl.DataFrame:
        return self._typed(self._contents.opened[0].slice(start, length))

    def take(self, rows: Integers | pl.Series) -> pl.DataFrame:
        return self._typed(gathered(self._contents.opened[0], rows))

    def array(self, column: str) -> Integers:
        """A column of integers with no nulls."""
        arrays = self._contents.arrays
        if column not in arrays:
            arrays[column] = self._contents.opened[0][column].to_numpy()
        array: Integers = arrays[column]
        return array

    def _typed(self, frame: pl.DataFrame) -> pl.DataFrame:
        return _typed(frame, self._contents.opened[1])


class PageTable:
    """One partition. Its rule edits `pages` and `notes`, and `end_batch` stores them."""

    def __init__(self, version: Version, place: Place, hash_name: str = HASH_NAME) -> None:
        catalog = read_catalog(version[0]) if version else Catalog(hash_name, [], {})
        self.hash_name = catalog.hash
        self.version = version
        self.pages = [
            Page(_Contents(extent), rows, notes)
            for extent, (rows, notes) in zip(self.version[1:], catalog.pages, strict=True)
        ]
        self.notes = catalog.notes
        # Whether timeouts that go by the batch's time may fire in this batch.
        self.may_expire = True
        self._place = place
        self._catalog = msgspec.json.encode(catalog)
        # What has been written to the shared file, which only this process appends to.
        self._shared: Extent | None = None
        # The files that have grown in this batch, and whether each is new.
        self._unsynced: dict[str, bool] = {}

    @property
    def files(self) -> tuple[str, ...]:
        return tuple({extent.path: None for extent in self.version})

    @staticmethod
    def page_bytes(task: Task) -> int:
        """How large a page should be at most, since it is checked, fetched and merged whole."""
        share = task.settings.memory_limit // _PAGES_IN_MEMORY_LIMIT
        return max(_LEAST_PAGE_BYTES, min(_MOST_PAGE_BYTES, share))

    def write(self, task: Task, frame: pl.DataFrame, notes: dict[str, Any] | None = None) -> Page:
        """The page is kept only if it is in `pages` when this batch ends."""
        entry = _encoded(frame)
        if len(entry) < _OWN_FILE_BYTES:
            extent = self._append(task, entry)
        else:
            extent = append_entries(task.new_file(self._place.folder), [entry])
            self._unsynced[extent.path] = True
        contents = _Contents(extent)
        if len(entry) < _SMALL_BYTES and not any(map(_shares_buffers, frame.dtypes)):
            # A copy, since a slice would keep all that it was cut from.
            contents.opened = gathered(frame, np.arange(frame.height)), {}
        return Page(contents, frame.height, notes or {})

    def end_batch(self, task: Task) -> None:
        extents = tuple(page.extent for page in self.pages)
        described = [(page.rows, page.notes) for page in self.pages]
        catalog = msgspec.json.encode(Catalog(self.hash_name, described, self.notes))
        if not (self.pages or self.notes):
            self.version = ()
        elif catalog != self._catalog or extents != self.version[1:]:
            padding = b" " * (-(HEADER_BYTES + len(catalog)) % _ALIGNMENT)
            self.version = (self._append(task, catalog + padding), *extents)
        self._catalog = catalog
        files = set(self.files)
        unsynced, self._unsynced = self._unsynced, {}
        if self._place.durable:
            for path in files.intersection(unsynced):
                make_durable(path, task.other_nodes, is_new=unsynced[path])
        if self._shared and self._shared.path not in files:
            self._shared = None

    def _append(self, task: Task, entry: bytes) -> Extent:
        if self._shared is None or self._shared.end >= _SHARED_FILE_BYTES:
            self._shared = append_entries(task.new_file(self._place.folder), [_FIRST_ENTRY])
            self._unsynced[self._shared.path] = True
        self._shared = append_entries(self._shared.path, [entry], self._shared.end)
        self._unsynced.setdefault(self._shared.path, False)
        return self._shared


def gathered(frame: pl.DataFrame, rows: Integers | pl.Series) -> pl.DataFrame:
    """Polars takes rows quickest by its own type of index."""
    return frame[pl.Series(rows.astype(np.uint32)) if isinstance(rows, np.ndarray) else rows]


def _shares_buffers(dtype: pl.DataType) -> bool:
    """Whether even a copy of some rows may refer to the memory of all."""
    return dtype.is_nested() or dtype in (pl.String, pl.Binary)


def _typed(frame: pl.DataFrame, types: Mapping[str, pl.DataType]) -> pl.DataFrame:
    if not types:
        return frame
    return pl.DataFrame([c.cast(types[c.name]) if c.name in types else c for c in frame])


@lru_cache(maxsize=64)
def _empty_file(*columns: tuple[str, pl.DataType]) -> bytes:
    return pl.DataFrame(schema=columns).write_ipc(None).getvalue()


def _encoded(frame: pl.DataFrame) -> bytes:
    """Types that Arrow lacks are stored as others. An empty file in front says what they were."""
    columns = [_storable(column) for column in frame]
    pairs = zip(frame, columns, strict=True)
    changed = [(old.name, old.dtype) for old, new in pairs if old.dtype != new.dtype]
    types = _empty_file(*changed) if changed else b""
    out = io.BytesIO()
    out.write(_TYPES_LENGTH.pack(len(types)) + types + bytes(-len(types) % _ALIGNMENT))
    arrow = pl.DataFrame(columns).rechunk().write_ipc(None, record_batch_size=frame.height or 1)
    out.write(arrow.getbuffer())
    out.write(bytes(-(HEADER_BYTES + out.tell()) % _ALIGNMENT))
    return out.getvalue()


def _storable(column: pl.Series) -> pl.Series:
    if (dtype := _stored_type(column.dtype, pl.Decimal(38, 0))) == column.dtype:
        return column
    try:
        return column.cast(dtype)
    except pl.exceptions.PolarsError:  # An integer has more than 38 digits.
        return column.cast(_stored_type(column.dtype, pl.String()))


def _stored_type(dtype: Any, wide: pl.DataType) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _stored_type(field.dtype, wide) for field in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_stored_type(dtype.inner, wide))
    if isinstance(dtype, pl.Array):
        return pl.Array(_stored_type(dtype.inner, wide), dtype.size)
    if isinstance(dtype, pl.Int128 | pl.UInt128):
        return wide
    return pl.String() if isinstance(dtype, pl.Categorical | pl.Enum) else dtype


def _mapped(extent: Extent) -> Any:
    """The contents of the extent's only entry, as an Arrow buffer."""
    if os.path.exists(extent.path):
        data = _map(extent.path)[extent.start : extent.end]
        check_entry(memoryview(data), extent.path)
        return data[HEADER_BYTES:]
    (entry,) = entries_of([extent])
    task = current_task.get()
    # The copy of another node's page has no name once it is mapped, and goes when that ends.
    with tempfile.NamedTemporaryFile(dir=task.settings.scratch if task else None) as copy:
        copy.writelines((bytes(_ALIGNMENT - _TYPES_LENGTH.size), entry))
        copy.flush()
        return _map(copy.name)[_ALIGNMENT - _TYPES_LENGTH.size :]


def _map(path: str) -> Any:
    """Unlike Python's own mapping, this keeps no file open."""
    with pa.memory_map(path) as file:
        return file.read_buffer()
