"""Names, once each, the text files in which workers have replaced bytes that are not UTF-8."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from dstreams.connectors.files.pieces import FilePiece
from dstreams.rdd.accumulators import Accumulator, AccumulatorParam, new_accumulator
from dstreams.storage.lines import Span, TextBlock

Reader = Callable[[tuple[FilePiece, Span]], Iterator[Iterable[Any]]]

_MOST_NAMES = 10_000

_log = logging.getLogger("dstreams")


class _Union(AccumulatorParam):
    def zero(self, value: set[str]) -> set[str]:
        return set()

    def addInPlace(self, value1: set[str], value2: set[str]) -> set[str]:
        value1 |= value2
        return value1


class MisreadFiles:
    def __init__(self) -> None:
        self._found = new_accumulator(set(), _Union())
        self._named: set[str] = set()

    def watching(self, read: Reader) -> Reader:
        return partial(_read_and_check, read, self._found)

    def report(self) -> None:
        found, self._found.value = self._found.value, set()
        for path in sorted(found - self._named):
            _log.warning(
                "%s is not UTF-8, so some of its characters were read as U+FFFD. "
                "Convert it, or read it with frameStream and encoding=.",
                path,
            )
        if len(self._named) > _MOST_NAMES:
            self._named.clear()
        self._named |= found


def _read_and_check(
    read: Reader, found: Accumulator, share: tuple[FilePiece, Span]
) -> Iterator[Iterable[Any]]:
    is_valid = True
    for chunk in read(share):
        if is_valid and isinstance(chunk, TextBlock) and not (is_valid := chunk.is_utf8()):
            found.add({share[0].path})
        yield chunk
