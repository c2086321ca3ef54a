"""Names the file and line of a record, which is worked out only when the record fails."""

import functools
from collections.abc import Callable

from dstreams.errors import InputError
from dstreams.storage.lines import Span, read_blocks, with_lf_endings


def line_namer(span: Span) -> Callable[[int], str]:
    """A function from a line's index in the span to its place in the file."""

    @functools.cache
    def lines_before() -> int:
        blocks = read_blocks(Span(span.path, 0, span.start), 1 << 20)
        return sum(with_lf_endings(block).count(b"\n") for block in blocks) if span.start else 0

    def name(index: int) -> str:
        try:
            return f"line {lines_before() + index + 1} of {span.path}"
        except InputError:  # The file has gone since it was opened.
            return f"line {index + 1} after byte {span.start} of {span.path}"

    return name
