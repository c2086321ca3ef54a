"""The partitions of RDDs that read files."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from dstreams.engine.operators import ReadEach
from dstreams.engine.recipes import Given
from dstreams.engine.task import Operator
from dstreams.errors import InputError
from dstreams.pipeline.loops import Chunks
from dstreams.storage.lines import Span, is_read_whole, last_line_end, read_bytes, read_lines
from dstreams.storage.paths import file_sizes
from dstreams.storage.splitting import RecordEnd, divide
from dstreams.storage.urls import is_url, open_for_reading

_PARTITION_BYTES = 128 << 20
_BLOCK_BYTES = 1 << 20

Reader = Callable[[Span], Chunks]


class GivenFiles(Given):
    """A batch of a file stream, which names its files in `toDebugString`."""

    def __init__(
        self, list_readers: Callable[[], Sequence[Operator]], paths: Sequence[str]
    ) -> None:
        super().__init__(list_readers)
        self.urls = list(map(_as_url, paths))


def text_partitions(patterns: Sequence[str], least: int, decode: bool) -> list[Operator]:
    return _in_pieces(patterns, least, partial(read_lines, decode=decode), last_line_end)


def record_partitions(patterns: Sequence[str], least: int, length: int) -> list[Operator]:
    def record_end(path: str, start: int, limit: int) -> int:
        return start if is_read_whole(path) else limit - limit % length

    return _in_pieces(patterns, least, partial(_read_records, length), record_end)


def whole_file_partitions(patterns: Sequence[str], least: int, read: Reader) -> list[Operator]:
    spans = _matching(patterns)
    wanted = max(least, sum(span.end for span in spans) // _PARTITION_BYTES)
    count = min(wanted, len(spans))
    cuts = [i * len(spans) // max(1, count) for i in range(count + 1)]
    return [ReadEach(read, spans[start:end]) for start, end in pairwise(cuts)]


def read_whole_text(span: Span, decode: bool) -> Chunks:
    data = b"".join(read_bytes(span, _BLOCK_BYTES))
    return [[(_as_url(span.path), data.decode(errors="replace") if decode else data)]]


def read_whole_bytes(span: Span) -> Chunks:
    with open_for_reading(span.path) as file:
        return [[(_as_url(span.path), file.read())]]


def _as_url(path: str) -> str:
    return path if is_url(path) else f"file:{path}"


def _matching(patterns: Sequence[str]) -> list[Span]:
    return [Span(path, 0, size) for pattern in patterns for path, size in file_sizes(pattern)]


def _in_pieces(
    patterns: Sequence[str], least: int, read: Reader, record_end: RecordEnd
) -> list[Operator]:
    """As in Spark, each file has its own partitions, and a compressed one has one."""
    spans = _matching(patterns)
    size = min(_PARTITION_BYTES, max(1, sum(span.end for span in spans) // least))
    parts: list[list[Span]] = []
    for span in spans:
        count = 1 if is_read_whole(span.path) else max(1, int(span.end / size + 0.9))
        parts += divide([span], count, record_end)
    return [ReadEach(read, part) for part in parts]


def _read_records(length: int, span: Span) -> Chunks:
    rest = b""
    for block in read_bytes(span, max(length, _BLOCK_BYTES)):
        data = rest + block
        end = len(data) - len(data) % length
        yield [data[start : start + length] for start in range(0, end, length)]
        rest = data[end:]
    if rest:
        raise InputError(
            f"{span.path} ends in {len(rest)} bytes that are no whole record of {length}. "
            "Check recordLength, and that the file is complete."
        )
