"""What the formats share: finding a schema's columns in a file, and naming the file in errors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dstreams.errors import SchemaError
from dstreams.pipeline.frame_schema import shorten


@contextmanager
def naming_file(path: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        raise SchemaError(f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        nearby = error.object[max(0, error.start - 20) : error.end + 20]
        raise SchemaError(
            f"{path}: the text near {nearby!r} is not UTF-8. Save the file as UTF-8."
        ) from None


def loose_name(name: str) -> str:
    """A column's name without regard to letter case, or to how its words are joined."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The position among `names` of each wanted column. An exact match beats a loose one."""
    # A name that the schema asks for exactly cannot also stand in for another.
    loose = [None if name in wanted else loose_name(name) for name in names]
    positions: list[int] = []
    for column in wanted:
        key = loose_name(column)
        found = [i for i, name in enumerate(names) if name == column]
        found = found or [i for i, name in enumerate(loose) if name == key and i not in positions]
        if not found:
            raise SchemaError(
                f"column {column!r} is not among the file's columns, {shorten(', '.join(names))}. "
                "Add it to the file, or take it out of the schema."
            )
        if len(found) > 1:
            raise SchemaError(f"{len(found)} columns are called {column!r}. Rename all but one.")
        positions.append(found[0])
    return positions
