"""What the formats share: finding a schema's columns in a file, and naming the place of errors."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from dstreams.errors import SchemaError
from dstreams.pipeline.frame_schema import shorten
from dstreams.storage.lines import Span, read_blocks, with_lf_endings
from dstreams.storage.origins import line_namer


@contextmanager
def naming_file(place: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        raise SchemaError(f"{place}: {error}") from None
    except UnicodeDecodeError as error:
        nearby = error.object[max(0, error.start - 20) : error.end + 20]
        raise SchemaError(
            f"{place}: the text near {nearby!r} is not UTF-8. Save the file as UTF-8."
        ) from None


def parse_naming_line(
    parse: Callable[[bytes], pl.DataFrame],
    end_of_records: Callable[[bytes], int],
    block: bytes,
    span: Span,
    offset: int,
) -> pl.DataFrame:
    """Parse a block from `offset` of a span. If that fails, bisect it for the first bad record."""
    try:
        return parse(block)
    except (SchemaError, UnicodeDecodeError) as error:
        failure = error
    while cut := _middle(block, end_of_records):
        try:
            parse(block[:cut])
        except (SchemaError, UnicodeDecodeError):
            block = block[:cut]
        else:
            block, offset = block[cut:], offset + cut
    with naming_file(line_namer(span)(_lines_before(span, offset))):
        parse(block)
    with naming_file(span.path):
        raise failure


def _middle(block: bytes, end_of_records: Callable[[bytes], int]) -> int:
    """An offset between two records, or 0 if there is only one."""
    step = len(block) // 64 + 1
    limits = (*range(len(block) // 2, len(block), step), len(block) - 1)
    return next(filter(None, (end_of_records(block[:limit]) for limit in limits)), 0)


def _lines_before(span: Span, offset: int) -> int:
    count = 0
    for block in read_blocks(span, 1 << 20):
        count += with_lf_endings(block[:offset]).count(b"\n")
        if (offset := offset - len(block)) <= 0:
            break
    return count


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
