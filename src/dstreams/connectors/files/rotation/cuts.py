"""Copy-and-truncate leaves the two halves of a half-written line in different files."""

import contextlib
import os
from collections import deque
from collections.abc import Iterable
from itertools import pairwise

from dstreams.connectors.files.journal import File
from dstreams.connectors.files.rotation.identity import (
    GONE,
    is_named_as_rotation,
    rotation_order,
)
from dstreams.connectors.files.writers import has_writer
from dstreams.errors import InputError
from dstreams.storage.lines import Span, is_compressed, read_bytes

_BLOCK_BYTES = 1 << 20


def link_cut_lines(before: File, copy: File, truncated: File, new: Iterable[File]) -> None:
    """Set `continued_in` along the copies of a file that was truncated, and is now `truncated`.

    `before` is its row as it was, which has since gone to `copy`. `new` are the files just found.
    """
    is_in_place = (before.inode, before.generation) == (truncated.inode, truncated.generation)
    if not is_in_place or copy is truncated or before.is_unended:
        return
    with contextlib.suppress(InputError, *GONE):
        # With no sign of a writer, a finished file was set aside, and another written over it.
        if before.size <= before.seen and has_writer(truncated.path) is False:
            return
        names = [name for name in (before.path, before.target) if name]
        later = [
            file
            for file in new
            if any(is_named_as_rotation(file.path, name) for name in names)
            and _age(file) > _age(copy)
        ]
        for file, following in pairwise([copy, *sorted(later, key=_age), truncated]):
            # An empty one may lie between the two halves.
            if not _last_bytes(file).endswith((b"\n", b"\n\0", b"\r")):
                file.continued_in = following.number


def _age(file: File) -> tuple[int, int]:
    return file.modified, rotation_order(file.path)


def _last_bytes(file: File) -> bytes:
    size = os.path.getsize(file.path)
    span = Span(file.path, 0 if is_compressed(file.path) else max(0, size - 2), size)
    return b"".join(deque(read_bytes(span, _BLOCK_BYTES), maxlen=2))
