"""The `deleteWhen` option of a sink, which names the column that marks a record as a delete."""

from collections.abc import Sequence
from typing import Any

from dstreams.connectors.stores.tables import RowBlock
from dstreams.errors import SchemaError


def checked_flag(flag: str | None, mode: str, key: Sequence[str]) -> str | None:
    if flag is None:
        return None
    if not (isinstance(flag, str) and flag) or flag in key:
        raise ValueError(f"deleteWhen is {flag!r}. Name a boolean column that is not in the key.")
    if mode != "upsert":
        raise ValueError("deleteWhen needs mode='upsert', and the key of the rows to delete.")
    return flag


def flags_of(table: RowBlock, flag: str) -> list[bool]:
    if flag not in table.names:
        raise no_flag(flag, table.names)
    flags = table.column(table.names.index(flag))
    if set(map(type, flags)) - {bool}:
        raise bad_flag(flag, next(value for value in flags if type(value) is not bool))
    return flags


def no_flag(flag: str, names: Sequence[str]) -> SchemaError:
    return SchemaError(f"deleteWhen names {flag!r}, which is not among the columns {list(names)}.")


def bad_flag(flag: str, value: Any) -> SchemaError:
    return SchemaError(
        f"Column {flag!r} says whether to delete a row, and holds {value!r:.200}. Make it True or "
        "False."
    )
