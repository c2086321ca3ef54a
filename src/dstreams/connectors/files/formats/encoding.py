"""Text files in any encoding, as the UTF-8 that the formats parse."""

import codecs
import sys
from collections.abc import Callable, Iterator
from functools import cached_property

from dstreams.connectors.files.checksums import summed_blocks
from dstreams.errors import InputError, SchemaError
from dstreams.storage.lines import (
    MAX_LINE_BYTES,
    Span,
    end_of_lines,
    is_read_whole,
    last_line_end,
    read_bytes,
    with_lf_endings,
)

_SEARCH_BYTES = 16 << 10
_COUNT_BYTES = 1 << 20
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


class Encoding:
    """Bytes that are not valid in the encoding come out as bytes that are not valid in UTF-8."""

    def __init__(self, name: str) -> None:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"Unknown encoding {name!r}. Use one such as 'cp1252'.") from None
        self.name = codecs.lookup(name).name.removesuffix("-sig")
        # The bytes of a code unit.
        self._unit = {"utf-16": 2, "utf-32": 4}.get(self.name[:6], 1)
        self.has_plain_line_ends = self._unit == 1
        has_shifts = self.name.startswith(("iso2022", "utf-7", "hz"))
        if self._unit == 1 and (has_shifts or '\r\n",'.encode(self.name) != b'\r\n",'):
            raise ValueError(f"Files in {name} cannot be cut into lines. Convert them to UTF-8.")

    def blocks(self, span: Span, size: int) -> Iterator[bytes]:
        """Yield the span as blocks of whole lines, without the file's BOM."""
        if self._unit > 1:
            yield from _in_whole_lines(self.pieces(span, size), span.path)
            return
        is_first = not span.start
        for block in summed_blocks(span, size):
            if is_first and block.startswith(_WIDE_MARKS):
                raise SchemaError(
                    f"{span.path}: it begins with the mark of UTF-16 or UTF-32. Save the file as "
                    "UTF-8, or pass its encoding, as in encoding='utf-16'."
                )
            is_first = False
            if self.name == "utf-8":
                yield block
            else:
                yield block.decode(self.name, "surrogateescape").encode(errors="surrogatepass")

    def pieces(self, span: Span, size: int) -> Iterator[bytes]:
        """Yield the span in pieces that may end anywhere, without the file's BOM."""
        errors = "surrogateescape" if self._unit == 1 else "surrogatepass"
        decoder = codecs.getincrementaldecoder(self._codec(span))(errors)
        mark = "" if span.start else "\ufeff"
        try:
            for data in read_bytes(span, size):
                if text := decoder.decode(data):
                    yield text.removeprefix(mark).encode(errors="surrogatepass")
                    mark = ""
        except UnicodeDecodeError as error:
            raise SchemaError(f"{span.path}: {self.undecodable(error.object)}") from None
        if decoder.getstate()[0]:  # The last character is cut short.
            yield "\udcff".encode(errors="surrogatepass")

    def last_line_end(self, path: str, start: int, limit: int) -> int:
        """The last offset up to `limit` at which a line ends, or `start` if there is none."""
        if self._unit == 1:
            return last_line_end(path, start, limit)
        if is_read_whole(path) or limit <= start:
            return start
        codec, unit = self._codec(Span(path, start, limit)), self._unit
        limit -= limit % unit
        while limit > start:
            low = max(start, limit - _SEARCH_BYTES)
            data = b"".join(read_bytes(Span(path, low, limit), _SEARCH_BYTES))
            # One byte for each code unit.
            units = memoryview(data).cast("H" if unit == 2 else "I")
            ends = {int.from_bytes(c.encode(codec), sys.byteorder): ord(c) for c in "\r\n"}
            if length := end_of_lines(bytes(ends.get(code, 0) for code in units)):
                return low + length * unit
            # The overlap shows what follows a CR at the edge.
            limit = low + unit if low > start else start
        return start

    def stored_length(self, data: bytes) -> int:
        """How many bytes of the file these came from."""
        if self.name == "utf-8":
            return len(data)
        text = data.decode(errors="surrogatepass")
        if self._unit == 1:
            return len(text.encode(self.name, "surrogateescape"))
        return len(text.encode(f"{self.name[:6]}-le", "surrogatepass"))

    def places(self, span: Span) -> "Places":
        return Places(self, span)

    def undecodable(self, data: bytes) -> SchemaError:
        return SchemaError(
            f"the text {data[:100]!r} is not {self.name.upper()}. Save the file as UTF-8, or pass "
            "its encoding, as in encoding='cp1252'."
        )

    def _codec(self, span: Span) -> str:
        """With its byte order, which only the start of the file shows."""
        if self.name not in ("utf-16", "utf-32"):
            return self.name
        head = next(read_bytes(span._replace(start=0), self._unit), b"")
        big = f"{self.name}-be"
        return big if head == "\ufeff".encode(big) else f"{self.name}-le"


class Places:
    """Names the lines of a span, in rising order. They are counted only when a row is bad."""

    def __init__(self, encoding: Encoding, span: Span) -> None:
        self._encoding, self._span = encoding, span
        self._blocks = encoding.blocks(span, _COUNT_BYTES)
        self._uncounted = b""
        self._offset = self._lines = 0

    def after(self, offset: int) -> Callable[[int], str]:
        """Names a line by its index among those after `offset` of the span's blocks."""

        def name(index: int) -> str:
            number = self._lines_before_span + self._lines_up_to(offset) + index + 1
            return f"line {number} of {self._span.path}"

        return name

    @cached_property
    def _lines_before_span(self) -> int:
        path, start = self._span.path, self._span.start
        blocks = self._encoding.blocks(Span(path, 0, start), _COUNT_BYTES) if start else ()
        return sum(with_lf_endings(block).count(b"\n") for block in blocks)

    def _lines_up_to(self, offset: int) -> int:
        while (left := offset - self._offset) and (
            data := self._uncounted or next(self._blocks, b"")
        ):
            counted, self._uncounted = data[:left], data[left:]
            self._offset += len(counted)
            self._lines += with_lf_endings(counted).count(b"\n")
        return self._lines


def _in_whole_lines(pieces: Iterator[bytes], path: str) -> Iterator[bytes]:
    pending = bytearray()
    for data in pieces:
        if length := end_of_lines(data):
            yield bytes(pending) + data[:length]
            pending.clear()
        pending += data[length:]
        if len(pending) > MAX_LINE_BYTES:
            raise InputError(
                f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB. Check its encoding."
            )
    if pending:
        yield bytes(pending)
