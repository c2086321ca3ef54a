"""JSON files that are not one object a line: an array of objects, or indented objects."""

import codecs
import json
import re
from collections.abc import Iterator

from dstreams.errors import InputError, SchemaError
from dstreams.storage.lines import MAX_LINE_BYTES

_START = re.compile(rb'\s*(\[\s*([{\]]|\Z)|\{\s*\n\s*("|\Z))')
_SPACE = re.compile(r"[ \t\r\n]*")
# Only the ends of values are wanted, so numbers need not be converted.
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len)
# An error this near the end of the text may only mean that a value is cut short there.
_LONGEST_TOKEN = len("-Infinity") + 4


def is_document(head: bytes) -> bool:
    return bool(_START.match(head))


def split_documents(pieces: Iterator[bytes], path: str) -> Iterator[tuple[int, bytes]]:
    """Yield each value of the arrays, and each outside of them, after the index of its line."""
    text = _Text(pieces, path)
    while character := text.peek():
        if character != "[":
            yield text.value()
            continue
        text.take("[")
        if text.peek() == "]":
            text.take("]")
            continue
        yield text.value()
        while text.take(",]") == ",":
            yield text.value()


class _Text:
    """Holds no more of the file than the value that is being read."""

    def __init__(self, pieces: Iterator[bytes], path: str) -> None:
        self._pieces = codecs.iterdecode(pieces, "utf-8", "surrogateescape")
        self._path = path
        self._text = ""
        self._position = self._line = 0

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            if spaces := _SPACE.match(self._text, self._position):
                self._move_to(spaces.end())
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def take(self, expected: str) -> str:
        character = self.peek()
        if not character or character not in expected:
            raise self._malformed(f"Expecting {' or '.join(map(repr, expected))}")
        self._position += 1
        return character

    def value(self) -> tuple[int, bytes]:
        self.peek()
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._position)
                if end + _LONGEST_TOKEN < len(self._text) or not self._read_more():
                    break
            except json.JSONDecodeError as error:
                is_near_end = error.pos + _LONGEST_TOKEN >= len(self._text)
                if not ((is_near_end or "Unterminated" in error.msg) and self._read_more()):
                    self._move_to(error.pos)
                    raise self._malformed(error.msg) from None
            except RecursionError:
                raise self._malformed("It is nested too deep") from None
        found = self._line, self._text[self._position : end].encode(errors="surrogateescape")
        self._move_to(end)
        return found

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """At least doubles what is held, so that a long value is parsed only a few times."""
        held = len(self._text) - self._position
        if held > MAX_LINE_BYTES:
            raise InputError(
                f"line {self._line + 1} of {self._path} begins a value of over "
                f"{MAX_LINE_BYTES >> 20} MB. Break it up."
            )
        more, length = [], 0
        for piece in self._pieces:
            more.append(piece)
            if (length := length + len(piece)) >= min(held, MAX_LINE_BYTES - held):
                break
        if more:
            self._text, self._position = "".join([self._text[self._position :], *more]), 0
        return bool(more)

    def _malformed(self, reason: str) -> SchemaError:
        return SchemaError(
            f"line {self._line + 1} of {self._path}: the JSON is malformed ({reason}), so the "
            "rows after it cannot be told apart. Correct the file, or write one object a line."
        )
