"""What the file source needs to know about a kind of file."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from dstreams.connectors.files.checksums import summed_blocks
from dstreams.errors import InputError
from dstreams.pipeline.rejects import traced
from dstreams.storage.lines import Span, TextBlock, last_line_end, read_bytes
from dstreams.storage.origins import line_namer

_BLOCK_BYTES = 1 << 18
# Small enough that a block's lines are still in the processor's cache when they are used.
_LINES_BLOCK_BYTES = 64 << 10


class Format(Protocol):
    """A picklable description of how files divide into records and how to read them."""

    # Whether line ends separate the records, so that a limit in records can count those.
    has_lines: bool

    def record_end(self, path: str, start: int, limit: int) -> int:
        """The last offset up to `limit` at which a record ends, or `start` if there is none.

        Runs on the driver. A record begins at `start`. The file may still be growing; once it
        is finished, its end closes the last record whatever this says.
        """

    def read(self, span: Span) -> Iterator[Iterable[Any]]:
        """Yield the records of a span in chunks of bounded size. Runs in a worker."""


class Lines:
    """Text, one string a line."""

    has_lines = True

    def record_end(self, path: str, start: int, limit: int) -> int:
        return last_line_end(path, start, limit)

    def read(self, span: Span) -> Iterator[Iterable[str]]:
        return traced(map(TextBlock, summed_blocks(span, _LINES_BLOCK_BYTES)), line_namer(span))


class FixedLength:
    """Bytes, the same number a record."""

    has_lines = False

    def __init__(self, length: int) -> None:
        if length < 1:
            raise ValueError(f"recordLength is {length}. It must be 1 or more.")
        self._length = length

    def record_end(self, path: str, start: int, limit: int) -> int:
        return limit - (limit - start) % self._length

    def read(self, span: Span) -> Iterator[list[bytes]]:
        length = self._length
        rest = b""
        for block in read_bytes(span, max(1, _BLOCK_BYTES // length) * length):
            data = rest + block
            end = len(data) - len(data) % length
            yield [data[at : at + length] for at in range(0, end, length)]
            rest = data[end:]
        if rest:
            raise InputError(
                f"{span.path} ends inside a record of {length} bytes. Check recordLength."
            )
