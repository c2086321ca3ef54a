"""Commits a batch to a Delta table, with the sink's mark.

The mark is two of Delta's transaction identifiers, which outlive the cleaning of its log: the
batch's time, and a digest of its token. Two commits that set the same identifier conflict, so a
writer that a dead driver has left behind cannot write a batch again.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError

from dstreams.connectors.delta.blocks import check_partitions
from dstreams.connectors.delta.column_types import new_columns, with_fields
from dstreams.connectors.delta.merging import merge
from dstreams.connectors.stores.marks import StoreMark
from dstreams.errors import OutageError, SchemaError, ServiceError
from dstreams.redaction import hidden_in_errors, passwords_in_settings
from dstreams.streaming.sink import Delivery

# The library tells the kinds of failure apart only in words.
_TRANSIENT = re.compile(
    r"concurrent transaction|metadata changed|protocol changed|version \d+ already exists"
    r"|failed to commit transaction: \d|error sending request|timed out|response body"
    r"|status code\W+(?:5\d\d|408|429)",
    re.IGNORECASE,
)
# The job repeats a failed call itself, where it can report the wait and be stopped.
_DEFAULTS = {"max_retries": "2", "retry_timeout": "10s"}


@dataclass
class Table:
    url: str
    name: str
    options: dict[str, str]
    key: tuple[str, ...]
    partitions: tuple[str, ...]
    flag: str | None

    def check_history(self, delivery: Delivery) -> None:
        with self._failures():
            _mark(self._open(), delivery).check_chain(delivery, self.name)

    def write(self, delivery: Delivery, blocks: Sequence[pa.Table]) -> None:
        with self._failures():
            table = self._open()
            if (mark := _mark(table, delivery)).token == delivery.token:
                return
            mark.check_move(delivery, self.name)
            table = self._with_columns(table, blocks) if table else self._create(blocks)
            # That may have brought in later commits, with which ours would no longer conflict.
            if _mark(table, delivery) != mark:
                raise OutageError(f"{self.name} is being written by another copy of this sink.")
            partitions = tuple(table.metadata().partition_columns)
            if self.partitions and self.partitions != partitions:
                raise SchemaError(
                    f"{self.name} is partitioned by {list(partitions)}. Give partitionBy the same, "
                    "or leave it out."
                )
            for block in blocks:
                check_partitions(block, partitions)
            self._commit(table, delivery, blocks)

    def _commit(self, table: DeltaTable, delivery: Delivery, blocks: Sequence[pa.Table]) -> None:
        fields, version = list(pa.schema(table.schema().to_arrow())), table.version()
        time, token = _identifiers(delivery)
        marks = [Transaction(time, delivery.time), Transaction(token, _digest(delivery.token))]
        properties = CommitProperties(app_transactions=marks)
        if self.key:
            merge(table, blocks, fields, self.key, self.flag, properties)
            if table.version() != version:
                return
            # A merge that changes no row commits nothing, and the mark must still move.
            blocks = [blocks[0].slice(0, 0)]
        rows = pa.concat_tables(with_fields(block, fields) for block in blocks)
        write_deltalake(table, rows, mode="append", commit_properties=properties)

    def _open(self) -> DeltaTable | None:
        try:
            return DeltaTable(self.url, storage_options=_DEFAULTS | self.options)
        except TableNotFoundError:
            return None

    def _create(self, blocks: Sequence[pa.Table]) -> DeltaTable:
        schema = pa.schema(new_columns(blocks, [self.flag] if self.flag else []))
        if not schema or not set(self.partitions) <= set(schema.names):
            raise SchemaError(
                f"{self.name} cannot be created, since the first batch has only nulls in a column "
                "that it needs. Give the sink a schema."
            )
        table = DeltaTable.create(
            self.url,
            schema,
            "ignore",
            list(self.partitions),
            storage_options=_DEFAULTS | self.options,
        )
        # Another writer may have been first.
        return self._with_columns(table, blocks)

    def _with_columns(self, table: DeltaTable, blocks: Sequence[pa.Table]) -> DeltaTable:
        known = [field.name for field in table.schema().fields]
        if added := new_columns(blocks, [*known, self.flag] if self.flag else known):
            table.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields)
        return table

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        keys = [value for name, value in self.options.items() if name.lower().endswith("_key")]
        with hidden_in_errors([*passwords_in_settings(self.options), *filter(None, keys)]):
            try:
                yield
            except (DeltaError, OSError) as error:
                # The library colours its causes, and gives each a line that begins with an arrow.
                cause = re.sub(r"\s*↳\s*", ": ", re.sub(r"\x1b\[\d+m", "", str(error))).strip()
                if _TRANSIENT.search(cause.replace(self.url, "")):
                    raise OutageError(f"{self.name} is not available ({cause}).") from None
                raise ServiceError(f"{self.name} refused a batch: {cause}") from None


def _mark(table: DeltaTable | None, delivery: Delivery) -> StoreMark:
    if table is None:
        return StoreMark()
    time, digest = map(table.transaction_version, _identifiers(delivery))
    known = {_digest(token): token for token in (delivery.previous, delivery.token) if token}
    return StoreMark(None if digest is None else known.get(digest, str(digest)), time or 0)


def _identifiers(delivery: Delivery) -> tuple[str, str]:
    name = f"dstreams/{delivery.run}/{delivery.sink}"
    return f"{name}/time", f"{name}/token"


def _digest(token: str) -> int:
    return int.from_bytes(hashlib.blake2b(token.encode(), digest_size=7).digest())
