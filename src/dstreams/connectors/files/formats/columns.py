"""What the formats share: finding a schema's columns in a file, and naming the place of errors."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from dstreams.errors import SchemaError
from dstreams.frames.schema import shorten

log = logging.getLogger("dstreams")


@contextmanager
def naming_file(place: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        raise SchemaError(f"{place}: {error}") from None


def loose_name(name: str) -> str:
    """A column's name without regard to letter case, or to how its words are joined."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """The position among `names` of each wanted column. An exact match beats a loose one."""
    # A name that the schema asks for exactly cannot also stand in for another.
    loose = [None if name in wanted else loose_name(name) for name in names]
    positions: list[int | None] = []
    for column in wanted:
        key = loose_name(column)
        found = [i for i, name in enumerate(names) if name == column]
        found = found or [i for i, name in enumerate(loose) if name == key and i not in positions]
        if len(found) > 1:
            raise SchemaError(f"{len(found)} columns are called {column!r}. Rename all but one.")
        positions.append(found[0] if found else None)
    return positions


def not_among(column: str, names: Sequence[str], fix: str = "") -> SchemaError:
    return SchemaError(
        f"column {column!r} is not among the file's columns, {shorten(', '.join(names))}. "
        f"Add it to the file, or take it out of the schema. {fix}".rstrip()
    )


@lru_cache(maxsize=1024)
def report_lacking(column: str, names: tuple[str, ...]) -> None:
    """Logs once for each set of columns, not for each file."""
    log.warning(
        "Files with the columns %s lack column %r, which is null in their rows.",
        shorten(", ".join(names)),
        column,
    )
