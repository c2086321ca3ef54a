"""Divides spans of files evenly among partitions."""

from collections.abc import Callable, Sequence

from dstreams.storage.lines import Span

RecordEnd = Callable[[str, int, int], int]

# A file is not cut for the sake of a sliver.
_SLACK = 0.05


def divide(spans: Sequence[Span], count: int, record_end: RecordEnd) -> list[list[Span]]:
    """`count` lists of about equal size that hold the spans in order, cut between records."""
    total = sum(span.end - span.start for span in spans)
    parts: list[list[Span]] = [[] for _ in range(count)]
    slack = total / count * _SLACK
    index = done = 0
    for path, start, end, folders in spans:
        while start < end:
            room = total * (index + 1) // count - done
            if index == count - 1 or end - start <= room + slack:
                cut = end
            else:
                cut = record_end(path, start, start + room) if room > slack else start
                # A file that cannot be cut goes where most of it belongs.
                cut = end if cut == start and end - start < 2 * room else cut
            if cut > start:
                parts[index].append(Span(path, start, cut, folders))
            index += cut < end
            done += cut - start
            start = cut
    return parts
