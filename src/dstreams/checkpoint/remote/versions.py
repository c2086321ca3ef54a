"""How a record that is replaced is kept as objects that never are."""

import re
from typing import NamedTuple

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
