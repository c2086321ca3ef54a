"""Recognises a copy of a file that was read, when it comes back to the same path."""

import enum

from dstreams.connectors.files.journal import File
from dstreams.connectors.files.rotation.identity import SAMPLE_BYTES, fingerprint_at, is_rewritten
from dstreams.errors import InputError


class Return(enum.Enum):
    # Other content, or the same content written again after a truncation.
    NEW = enum.auto()
    # It holds all that was read.
    SAME = enum.auto()
    # A backup from before the last of that was written.
    OLDER = enum.auto()


def may_be_half_copied(earlier: File, file: File) -> bool:
    return SAMPLE_BYTES <= file.size < earlier.seen and _has_head_of(earlier, file)


def compare(earlier: File, file: File) -> Return:
    """What `file` is to the `earlier` one, which had its path and has gone."""
    is_restored = earlier.folder != file.folder
    if file.size >= earlier.seen:
        is_copy = (earlier.inode, earlier.generation) != (file.inode, file.generation)
        is_same = (
            (is_restored or is_copy or file.modified == earlier.modified)
            and fingerprint_at(file.path, earlier.seen) == earlier.fingerprint
            and not is_rewritten(file.path, earlier.seen, earlier.checksum)
        )
        return Return.SAME if is_same else Return.NEW
    if not is_restored:
        return Return.NEW
    if file.modified <= earlier.modified:
        is_other = file.size >= SAMPLE_BYTES and not _has_head_of(earlier, file)
        return Return.NEW if is_other else Return.OLDER
    if may_be_half_copied(earlier, file):
        raise InputError(
            f"{file.path} came back with its folder. It begins as it did, but has {file.size} of "
            f"the {earlier.seen} bytes that were read. Remove it if it is an older copy, or give "
            "it another name to have all of it read."
        )
    return Return.NEW


def _has_head_of(earlier: File, file: File) -> bool:
    return fingerprint_at(file.path, SAMPLE_BYTES) == earlier.head
