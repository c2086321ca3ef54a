"""Limits and measures in records, for input that has one record a line."""

from dstreams.storage.lines import Span

_BLOCK_BYTES = 1 << 18


def end_after_lines(span: Span, most: int | None) -> tuple[int, int]:
    """The offset after the span's first `most` lines, or its end; and the lines up to there."""
    position, count = span.start, 0
    with open(span.path, "rb") as file:
        file.seek(position)
        while data := file.read(min(_BLOCK_BYTES, span.end - position)):
            found = data.count(b"\n")
            if most is not None and count + found >= most:
                return position + len(data) - len(data.split(b"\n", most - count)[-1]), most
            position, count = position + len(data), count + found
    return span.end, count
