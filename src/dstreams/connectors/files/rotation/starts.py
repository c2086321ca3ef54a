"""Where the next record of a text file begins, which is not always where the last one ended."""

import contextlib
import os

from dstreams.connectors.files.journal import File
from dstreams.connectors.files.rotation.identity import opened
from dstreams.errors import InputError
from dstreams.storage.lines import is_compressed, open_decompressed

_BLOCK_BYTES = 1 << 20
# Line ends in UTF-16 and in encodings that agree with ASCII. The first that fits counts.
_LINE_ENDS = (b"\r\0\n\0", b"\0\r\0\n", b"\n\0", b"\0\n", b"\r\n", b"\n", b"\r")


def after_hole(path: str) -> int:
    """The length of the zeros that a writer leaves if it keeps its place in a truncated file."""
    # Big-endian UTF-16 begins with one zero of its own.
    least = bytes(2)
    if not is_compressed(path):
        with opened(path) as descriptor:
            if os.pread(descriptor, len(least), 0) != least:
                return 0
    # Each decompressor has error classes of its own, and a worker reports the damage.
    with contextlib.suppress(Exception), open_decompressed(path) as file:
        if (data := file.read(len(least))) == least:
            while data and data == bytes(len(data)):
                data = file.read(_BLOCK_BYTES)
            return file.tell() - len(data.lstrip(b"\0"))
    return 0


def after_late_line_end(file: File) -> int:
    """The offset past the end of a line that was delivered without it, which is no empty line."""
    with opened(file.path) as descriptor:
        before = os.pread(descriptor, 1, file.offset - 1)
        after = os.pread(descriptor, 4, file.offset)
    # Format 1 does not mark such a line, so any offset that follows no line end counts as one.
    if not after or before == b"\n" or (before == b"\0" and not file.is_unended):
        return file.offset
    if before == b"\r":
        return file.offset + after.startswith(b"\n")
    if end := next((end for end in _LINE_ENDS if after.startswith(end)), None):
        return file.offset + len(end)
    if file.is_unended:
        raise InputError(
            f"{file.path} seemed finished, so its last line was read without a line end. That line "
            f"has since been continued at byte {file.offset}, so it was read incomplete. To go on, "
            "put a line end at that byte, or move the file away. Have its writer write whole "
            "lines, or give the file its name only when it is complete."
        )
    return file.offset
