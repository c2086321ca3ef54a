"""What writing a batch has in common in every database."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

from dstreams.connectors.service import Service
from dstreams.connectors.sql.column_types import Types, common_type
from dstreams.connectors.stores.marks import StoreMark
from dstreams.connectors.stores.tables import RowBlock
from dstreams.errors import ServiceError
from dstreams.streaming.sink import Delivery

C = TypeVar("C")

# The names of some rows' columns, their types, and the rows as `Database.encode` gave them.
Block = tuple[tuple[str, ...], Types, Any]


class MissingTableError(ServiceError):
    """Ends a write before it has changed anything."""


class Target(NamedTuple):
    path: tuple[str, ...]
    mode: str
    key: tuple[str, ...]
    declared: Mapping[str, str]
    # The column of the blocks that says which rows are deletes. It is not stored.
    flag: str | None = None

    def stored(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name != self.flag)


class Column(NamedTuple):
    """A column of a table that exists."""

    type: str
    is_required: bool
    has_default: bool


class Database(Service[C]):
    # The types that it can add up exactly.
    addable: ClassVar[frozenset[str]]
    # Where its file is, if it is one.
    folder: str | None = None

    def encode(self, table: RowBlock, types: Types) -> Any:
        """Before the commit: refuse what it would not store faithfully, and prepare the rest."""
        raise NotImplementedError

    def decode(self, payload: Any) -> list[Any]:
        """The cells that `encode` was given."""
        raise NotImplementedError

    def write(self, target: Target, delivery: Delivery, blocks: Iterator[Block]) -> None:
        raise NotImplementedError

    def mark(self, target: Target, delivery: Delivery) -> StoreMark:
        """Read the mark of the delivery's sink, and create nothing."""
        raise NotImplementedError

    def create(self, target: Target, blocks: Iterable[Block]) -> None:
        raise NotImplementedError

    def column_type(self, name: str, kind: str | None) -> str:
        raise NotImplementedError

    def writes_in_parallel(self, target: Target) -> bool:
        return False

    def path_of(self, table: str) -> tuple[str, ...]:
        return (table,)

    def creation(self, target: Target, blocks: Iterable[Block]) -> str:
        """The statement that creates a table for these blocks."""
        found: dict[str, set[str | None]] = {}
        for names, types, _ in blocks:
            for name, kinds in zip(names, types, strict=True):
                found.setdefault(name, set()).update(kinds)
        parts = []
        for name in target.stored(found):
            kind = self.column_type(name, target.declared.get(name) or common_type(found[name]))
            constraint = " NOT NULL" if name in target.key else ""
            parts.append(f"{quoted(name)} {kind}{constraint}")
        if target.key:
            parts.append(f"PRIMARY KEY ({listed(target.key)})")
        return f"CREATE TABLE IF NOT EXISTS {quoted(*target.path)} ({', '.join(parts)})"

    def absence(self, target: Target) -> MissingTableError:
        return MissingTableError(
            f"{self.name} has no table {quoted(*target.path)}. Create it, or give the sink "
            "create=True."
        )

    @contextlib.contextmanager
    def refusals(self, target: Target, errors: type[Exception]) -> Iterator[None]:
        try:
            yield
        except errors as error:
            raise self._refusal(target, error) from None

    def _refusal(self, target: Target, error: Exception) -> ServiceError:
        text = str(error).strip()
        if "ON CONFLICT" in text and "constraint" in text:
            text += f". Give the table a primary key or a unique index on {list(target.key)}"
        return ServiceError(f"{self.name} refused a batch for {quoted(*target.path)}: {text}")


def quoted(*path: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in path)


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def assignments(
    target: Target, names: Iterable[str], addition: str, given: Mapping[str, str] | None = None
) -> str:
    """What follows SET. `addition` is an expression of {old} and {new}.

    The table must be called `stored`. New values are `given`, or else in the row `excluded`.
    """
    change = addition if target.mode == "increment" else "{new}"
    return ", ".join(
        f"{quoted(name)} = "
        + change.format(
            old=f"stored.{quoted(name)}", new=given[name] if given else f"excluded.{quoted(name)}"
        )
        for name in names
        if name not in target.key
    )


def on_conflict(target: Target, names: Iterable[str], addition: str) -> str:
    if target.mode == "append":
        return ""
    changes = assignments(target, names, addition)
    action = f"UPDATE SET {changes}" if changes else "NOTHING"
    return f"ON CONFLICT ({listed(target.key)}) DO {action}"


def has_column_rules(target: Target, names: Collection[str], columns: Mapping[str, Column]) -> bool:
    """Whether a change to a stored row could fail, or have an effect, if it were taken as new."""
    return any(
        column.is_required and target.mode == "increment" and name not in target.key
        if name in names
        else column.is_required or column.has_default
        for name, column in columns.items()
    )


def changed_by_column(value: Any, name: str, kind: str) -> ServiceError:
    return ServiceError(
        f"The column {name!r} is of the type {kind}, which would change {value!r:.200}. Give the "
        "column another type, or convert the values first."
    )
