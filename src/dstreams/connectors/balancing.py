"""Divides a batch's limit among the partitions of a source that a watermark follows."""

from collections.abc import Collection


def even_share(backlogs: Collection[int], room: int) -> int:
    """The most that each may take, so that together they fill `room` if they can."""
    count = len(backlogs)
    for backlog in sorted(backlogs)[:-1]:
        if backlog * count > room:
            break
        room, count = room - backlog, count - 1
    return max(1, room // max(1, count))
