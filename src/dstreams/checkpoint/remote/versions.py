"""How a record that is replaced is kept as objects that never are."""

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dstreams.checkpoint.remote.objects import Objects

_NAME = re.compile(r"([a-z]+)\.(\d+)\.(\d+)")


class RecordVersion(NamedTuple):
    """One writing of a record. The greatest counts."""

    record: str
    term: int
    serial: int

    @property
    def name(self) -> str:
        return f"{self.record}.{self.term}.{self.serial}"

    @classmethod
    def named(cls, name: str) -> "RecordVersion | None":
        match = _NAME.fullmatch(name)
        return cls(match[1], int(match[2]), int(match[3])) if match else None


def versions_in(objects: "Objects", run: str) -> list[RecordVersion]:
    return list(filter(None, map(RecordVersion.named, objects.list(run))))


def latest_version(objects: "Objects", run: str, record: str) -> RecordVersion | None:
    return max((one for one in versions_in(objects, run) if one.record == record), default=None)
