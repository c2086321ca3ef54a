"""Turns fed dicts into entries, which the real source's conversion then reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from dstreams.connectors.feeds import ConvertedFeed, as_payload, named_or_first
from dstreams.connectors.redis.reading import Convert


class EntryFeed(ConvertedFeed):
    def __init__(self, convert: Convert, streams: Sequence[str]) -> None:
        super().__init__(partial(_as_entries, convert))
        self._streams = streams

    def accept(self, records: Any, to: object) -> list[Any]:
        stream, rows = named_or_first(self._streams, to), super().accept(records, to)
        if not all(isinstance(row, Mapping) for row in rows):
            raise TypeError("An entry of a Redis stream has fields. Feed it dicts.")
        return [(stream, {n.encode(): as_payload(v) for n, v in row.items()}) for row in rows]


def _as_entries(convert: Convert, start: int, rows: list[Any]) -> Iterator[Iterable[Any]]:
    for stream, run in groupby(enumerate(rows, start + 1), lambda numbered: numbered[1][0]):
        yield convert(stream, [(b"%d-0" % number, fields) for number, (_, fields) in run])
