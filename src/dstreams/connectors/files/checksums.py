"""Workers sum the bytes that they read anyway, so that the driver need not read them as well."""

from collections.abc import Iterator

from zlib_ng import zlib_ng

from dstreams.connectors.files.rotation.identity import extended_checksum, fingerprint, opened
from dstreams.storage.lines import Span, read_blocks

# Fewer bytes cost the driver less than the second entry in the journal would.
LEAST_SUMMED_BY_WORKERS = 1 << 20

# From the start of each span to its end and its CRC-32.
SpanSums = dict[int, tuple[int, int]]


class SummedSpan(Span):
    """Has its checksum once `summed_blocks` has read all of it."""

    checksum: int | None = None


def summed_blocks(span: Span, size: int) -> Iterator[bytes]:
    """As `read_blocks`."""
    if not isinstance(span, SummedSpan):
        yield from read_blocks(span, size)
        return
    checksum = length = 0
    for block in read_blocks(span, size):
        checksum, length = zlib_ng.crc32(block, checksum), length + len(block)
        yield block
    # Otherwise a BOM was left out.
    if length == span.end - span.start:
        span.checksum = checksum


def joined_checksum(span: Span, mark: int, checksum: int, sums: SpanSums) -> int | None:
    """Extend the checksum of what is before the span to its end, reading only what `sums` lack.

    None if the file has changed from the fingerprint `mark`.
    """
    path, position, end, _ = span
    while position < end:
        if position in sums:
            stop, more = sums[position]
            checksum = zlib_ng.crc32_combine(checksum, more, stop - position)
        else:
            stop = min((start for start in sums if start > position), default=end)
            with opened(path) as descriptor:
                extended = extended_checksum(descriptor, checksum, position, stop)
                if extended is None or fingerprint(descriptor, end) != mark:
                    return None
            checksum = extended
        position = stop
    return checksum
