"""The sink of Delta Lake tables. The libraries load on first use."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dstreams.connectors.stores.deletes import checked_flag
from dstreams.connectors.stores.ordered import OrderedSink
from dstreams.connectors.stores.tables import column_names
from dstreams.extras import require
from dstreams.redaction import public_url
from dstreams.storage.paths import local_path
from dstreams.storage.urls import is_url
from dstreams.streaming.sink import Delivery

if TYPE_CHECKING:
    from dstreams.connectors.delta.table import Table


class Delta(OrderedSink):
    """Writes each batch to a Delta table, in one commit that also records the batch as done.

    Rows are appended, or with a `key` upserted. An upsert deletes the row of a record whose column
    `deleteWhen` is true. A missing table is created, and new columns are added. `schema` gives the
    columns of rows and their types. `storageOptions` are those of the deltalake library.
    """

    stored_kind = "Delta"

    def __init__(
        self,
        url: str | os.PathLike[str],
        mode: str | None = None,
        *,
        key: str | Sequence[str] | None = None,
        partitionBy: str | Sequence[str] | None = None,
        deleteWhen: str | None = None,
        schema: Any = None,
        storageOptions: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        require("deltalake", "delta", "sinks.Delta")
        self._key = column_names(key, "key")
        mode = mode or ("upsert" if self._key else "append")
        if mode not in ("append", "upsert"):
            raise ValueError(f"{mode!r} is not a mode. Use append or upsert.")
        if (mode == "upsert") != bool(self._key):
            raise ValueError("mode='upsert' needs key=[...], and mode='append' takes none.")
        self._flag = checked_flag(deleteWhen, mode, self._key)
        self._partitions = column_names(partitionBy, "partitionBy")
        if self._flag in self._partitions:
            raise ValueError(f"{self._flag!r} is not stored, so it cannot be in partitionBy.")
        self._schema = None
        if schema is not None:
            from dstreams.frames.schema import as_schema

            self._schema = as_schema(schema)
            if self._flag:
                self._schema |= as_schema({self._flag: bool})
        self._url = os.fspath(url)
        if is_url(self._url):
            self.description = public_url(self._url)
        else:
            self.description = self.folder = self._url = local_path(self._url)
        self._options = dict(storageOptions or {})

    def encode(self, delivery: Delivery, records: Iterator[Any], are_frames: bool) -> Iterator[Any]:
        from dstreams.connectors.delta import blocks

        for block in blocks.of_records(records, are_frames, self._schema):
            blocks.check_key(block, self._key, self._flag)
            blocks.check_partitions(block, self._partitions)
            yield blocks.encode(block)

    def check_history(self, delivery: Delivery) -> None:
        self._table().check_history(delivery)

    def write(self, delivery: Delivery, records: Iterator[Any]) -> None:
        from dstreams.connectors.delta import blocks

        self._table().write(delivery, list(map(blocks.decode, records)))

    def unstage(self, staged: Any) -> list[Any]:
        from dstreams.connectors.delta import blocks

        return list(blocks.decode(staged).to_pylist())

    def _table(self) -> "Table":
        from dstreams.connectors.delta.table import Table

        name = f"The Delta table at {self.description}"
        return Table(self._url, name, self._options, self._key, self._partitions, self._flag)
