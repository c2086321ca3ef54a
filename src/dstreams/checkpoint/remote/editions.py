"""How a record that is replaced is kept as objects that never are."""

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dstreams.checkpoint.remote.objects import Objects

_NAME = re.compile(r"([a-z]+)\.(\d+)\.(\d+)")


class Edition(NamedTuple):
    """One writing of a record. The greatest counts."""

    record: str
    term: int
    serial: int

    @property
    def name(self) -> str:
        return f"{self.record}.{self.term}.{self.serial}"

    @classmethod
    def named(cls, name: str) -> "Edition | None":
        match = _NAME.fullmatch(name)
        return cls(match[1], int(match[2]), int(match[3])) if match else None


def editions_in(objects: "Objects", run: str) -> list[Edition]:
    return list(filter(None, map(Edition.named, objects.list(run))))


def latest_edition(objects: "Objects", run: str, record: str) -> Edition | None:
    return max((one for one in editions_in(objects, run) if one.record == record), default=None)
