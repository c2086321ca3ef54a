"""Writes to PostgreSQL through COPY."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

import msgspec

from dstreams.errors import SchemaError
from dstreams.services.passwords import checked_url, passwords_in_url, public_url
from dstreams.sinks.cells import INT64, as_json, check_unicode, unfit
from dstreams.sinks.contract import Delivery
from dstreams.sinks.sql import database, progress
from dstreams.sinks.sql.column_types import Types
from dstreams.sinks.sql.database import Block, Database, Target, listed, quoted
from dstreams.sinks.tables import Table, flattened

if TYPE_CHECKING:
    from psycopg import Connection

_TYPES = {
    "boolean": "boolean",
    "integer": "bigint",
    "wide integer": "numeric",
    "float": "double precision",
    "decimal": "numeric",
    "text": "text",
    "bytes": "bytea",
    "datetime": "timestamp",
    "zoned datetime": "timestamptz",
    "date": "date",
    "time": "time",
    "duration": "interval",
    "uuid": "uuid",
    "json": "jsonb",
}
# The URL overrides these. Without them, a server that has vanished would be waited for in silence.
_DEFAULTS = {
    "application_name": "dstreams",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
# Of each transaction, since a pooler may not keep a session's.
_SETTINGS = (
    # The mark must be read after its lock is taken, whatever the server's default.
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
    # Only a job whose task ends can report a wait, or be stopped.
    "SET LOCAL lock_timeout = '2s';"
    # If this process freezes or its machine dies, the server frees its locks for a successor.
    "SET LOCAL idle_in_transaction_session_timeout = '30s';"
    "SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5;"
    "SET LOCAL tcp_keepalives_count = 3; SET LOCAL tcp_user_timeout = '30s'"
)
# Lost connections, deadlocks, exhausted resources, a held lock, a shutdown, a former primary.
_TRANSIENT_STATES = ("08", "40", "53", "55P03", "57P", "25006", "25P03")
# libpq gives no SQLSTATE for a failure to connect.
_REFUSED = re.compile(
    "authentication failed|no password supplied|pg_hba.conf|does not exist|permission denied for"
    "|not permitted|certificate|does not support SSL|invalid .* value"
)
_QUALIFIED = re.compile(r"(\w+)\.(\w+)")
_ADDITION = "coalesce({old} + {new}, {old}, {new})"
_INCOMING, _ORDINAL = "pg_temp.dstreams_incoming", "dstreams_ordinal"

# Without its brackets, a JSON array of scalars is a line of CSV in this dialect, as long as it
# escapes only quotes and backslashes. msgspec writes those several times faster than psycopg.
_AS_CSV = "(FORMAT csv, ESCAPE E'\\\\', NULL 'null')"
_OTHER_ESCAPE = re.compile(rb'\\[^"\\]')
_NOT_IN_JSON = {"bytes", "duration", "json"}
_LINES = msgspec.json.Encoder()


class Postgres(Database["Connection[Any]"]):
    addable = frozenset(["integer", "wide integer", "float", "decimal", "duration"])

    def __init__(self, url: str) -> None:
        self._url = checked_url(url)
        super().__init__(public_url(url), url, passwords_in_url(url))

    def connect(self) -> "Connection[Any]":
        import psycopg

        options: dict[str, Any] = _DEFAULTS | psycopg.conninfo.conninfo_to_dict(self._url)
        options["client_encoding"] = "UTF8"
        # Without autocommit, `transaction()` may be only a savepoint. A pooler may not keep
        # prepared statements. A raw cursor leaves the % of a quoted name alone.
        return psycopg.connect(
            **options,
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.RawCursor,
        )

    def is_transient(self, error: Exception) -> bool:
        import psycopg

        if isinstance(error, psycopg.Error) and error.sqlstate:
            return error.sqlstate.startswith(_TRANSIENT_STATES)
        return isinstance(error, psycopg.OperationalError) and not _REFUSED.search(str(error))

    def writes_in_parallel(self, target: Target) -> bool:
        # Appended rows do not replace each other, so their order does not matter.
        return target.mode == "append"

    def path_of(self, table: str) -> tuple[str, ...]:
        return parts.groups() if (parts := _QUALIFIED.fullmatch(table)) else (table,)

    def column_type(self, name: str, kind: str | None) -> str:
        if kind is None:
            raise SchemaError(
                f"The table cannot be created, since the first batch has only nulls in column "
                f"{name!r}, or values of several types. Give the sink a schema, or create it."
            )
        return _TYPES[kind]

    def encode(self, table: Table, types: Types) -> bytes | list[Any]:
        """JSON lines where they can pass for CSV, and otherwise the cells."""
        if lines := _as_lines(table, types):
            return lines
        for index, (name, found) in enumerate(zip(table.names, types, strict=True)):
            if "text" in found:
                check_unicode(texts := [v for v in table.column(index) if type(v) is str])
                if culprit := next((text for text in texts if "\0" in text), None):
                    raise unfit(culprit, "PostgreSQL's text cannot hold a NUL", name)
            if "json" in found and re.search(
                r"(?<!\\)(\\\\)*\\u0000", as_json(table.column(index))
            ):
                raise unfit("\0", "PostgreSQL's JSON cannot hold a NUL", name)
        return table.cells

    def decode(self, payload: bytes | list[Any]) -> list[Any]:
        if isinstance(payload, list):
            return payload
        return flattened(msgspec.json.Decoder().decode_lines(payload))

    def create(self, target: Target, blocks: Iterable[Block]) -> None:
        with self._transaction(target) as db:
            _create(db, self.creation(target, map(self._widened, blocks)))

    def write(self, target: Target, delivery: Delivery, blocks: Iterator[Block]) -> None:
        table, marks = quoted(*target.path), quoted(*target.path[:-1], progress.TABLE)
        writers = delivery.partitions if self.writes_in_parallel(target) else (0,)
        # A transaction of its own, so that the writers of other partitions need not wait. The
        # commit of the rows makes it durable.
        with self._transaction(target, "SET LOCAL synchronous_commit = off") as db:
            found = db.execute(
                "SELECT to_regclass($1), to_regclass($2), pg_advisory_xact_lock(hashtext($3))",
                [table, marks, f"dstreams {delivery.run} {delivery.sink}"],
            )
            [(has_table, has_marks, _)] = found.fetchall()
            if not has_table:
                raise self.absence(target)
            if not has_marks:
                _create(db, f"CREATE TABLE IF NOT EXISTS {marks} {progress.COLUMNS}")
            progress.Progress(db, marks, "$", delivery).advance(writers, self.name)
        with self._transaction(target) as db:
            if progress.Progress(db, marks, "$", delivery).claim():
                self._insert(db, target, blocks)

    def _widened(self, block: Block) -> Block:
        """Only a new table needs to know which integers are too large for a bigint."""
        names, types, payload = block
        table, widened = Table(names, self.decode(payload)), []
        for index, found in enumerate(types):
            is_wide = "integer" in found and any(
                type(value) is int and value not in INT64 for value in table.column(index)
            )
            widened.append(found | {"wide integer"} if is_wide else found)
        return names, widened, payload

    @contextlib.contextmanager
    def _transaction(self, target: Target, setting: str = "") -> Iterator["Connection[Any]"]:
        import psycopg

        with self.refusals(target, psycopg.Error), self.connection() as db, db.transaction():
            db.execute(f"{_SETTINGS}; {setting}")
            yield db

    def _insert(self, db: "Connection[Any]", target: Target, blocks: Iterable[Block]) -> None:
        table = quoted(*target.path)
        for names, payloads in database.by_columns(blocks):
            if target.mode == "append":
                _copy(db, table, names, payloads)
                continue
            db.execute(
                f"CREATE TEMPORARY TABLE {_INCOMING} AS "
                f"SELECT {listed(names)} FROM {table} LIMIT 0;"
                f"ALTER TABLE {_INCOMING} ADD {_ORDINAL} bigint GENERATED ALWAYS AS IDENTITY "
                "(CACHE 1000000)"
            )
            _copy(db, _INCOMING, names, payloads)
            db.execute(
                f"INSERT INTO {table} AS stored ({listed(names)}) {_merged(target, names)} "
                f"{database.on_conflict(target, names, _ADDITION)}; DROP TABLE {_INCOMING}"
            )


def _as_lines(table: Table, types: Types) -> bytes | None:
    if any(found & _NOT_IN_JSON for found in types):
        return None
    try:
        lines = _LINES.encode_lines(table.rows())
    except UnicodeEncodeError:
        return None
    if b"\\" in lines and _OTHER_ESCAPE.search(lines):
        return None
    # JSON spells NaN and infinity as null.
    floats = (table.column(index) for index, found in enumerate(types) if "float" in found)
    if b"null" in lines and not all(
        math.isfinite(value) for value in chain.from_iterable(floats) if type(value) is float
    ):
        return None
    return lines


def _create(db: "Connection[Any]", statement: str) -> None:
    # IF NOT EXISTS fails when two transactions run it at once.
    db.execute("SELECT pg_advisory_xact_lock(hashtext('dstreams'))")
    db.execute(statement)


def _merged(target: Target, names: tuple[str, ...]) -> str:
    """One row for each key, since an upsert refuses two. In order, so that jobs do not deadlock."""
    key = listed(target.key)
    if target.mode == "upsert":
        return (
            f"SELECT DISTINCT ON ({key}) {listed(names)} FROM {_INCOMING} "
            f"ORDER BY {key}, {_ORDINAL} DESC"
        )
    sums = (quoted(n) if n in target.key else f"sum({quoted(n)}) AS {quoted(n)}" for n in names)
    return f"SELECT {', '.join(sums)} FROM {_INCOMING} GROUP BY {key} ORDER BY {key}"


def _copy(
    db: "Connection[Any]", table: str, names: tuple[str, ...], payloads: Iterator[Any]
) -> None:
    statement = f"COPY {table} ({listed(names)}) FROM STDIN"
    for kind, run in groupby(payloads, type):
        if kind is bytes:
            with db.cursor().copy(f"{statement} {_AS_CSV}") as copy:
                for lines in run:
                    copy.write(lines[1:-2].replace(b"]\n[", b"\n") + b"\n")
            continue
        # A list is an array in an array column, and JSON in any other.
        columns = db.execute(f"SELECT {listed(names)} FROM {table} LIMIT 0").description or []
        nested = [(dict,) if c.type_display.endswith("[]") else (dict, list) for c in columns]
        with db.cursor().copy(statement) as copy:
            for cells in run:
                if not {dict, list}.isdisjoint(map(type, cells)):
                    kinds = zip(cells, nested * (len(cells) // len(names)), strict=True)
                    cells = [as_json(v) if isinstance(v, kind) else v for v, kind in kinds]
                for row in Table(names, cells).rows():
                    copy.write_row(row)
