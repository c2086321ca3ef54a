"""What the file source needs to know about a kind of file."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from dstreams.storage.lines import Span, last_line_end, read_lines


class Format(Protocol):
    """A picklable description of how files divide into records and how to read them."""

    def record_end(self, path: str, start: int, limit: int) -> int:
        """The last offset up to `limit` at which a record ends, or `start` if there is none.

        Runs on the driver. A record begins at `start`. The file may still be growing; once it
        is finished, its end closes the last record whatever this says.
        """

    def read(self, span: Span) -> Iterator[Iterable[Any]]:
        """Yield the records of a span in chunks of bounded size. Runs in a worker."""


class Lines:
    """Text, one string a line."""

    def record_end(self, path: str, start: int, limit: int) -> int:
        return last_line_end(path, start, limit)

    def read(self, span: Span) -> Iterator[list[str]]:
        return read_lines(span)
