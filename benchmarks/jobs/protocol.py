"""What the harness and a job tell each other. Every engine's environment imports this."""

import json
import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORKERS = 2
MASTER = f"local[{WORKERS}]"
BATCH_SECONDS = 1
RESULT_PREFIX = "RESULT "

Digest = tuple[int, ...]


@dataclass(frozen=True)
class Settings:
    """A job's one argument, as JSON. A job runs in an empty folder of its own."""

    job: str
    input: str = ""
    files_per_batch: int = 0
    warm_up_batches: int = 1
    timed_batches: int = 0
    keys: int = 0

    @classmethod
    def from_command_line(cls) -> "Settings":
        return cls(**json.loads(sys.argv[1]))

    @property
    def batches(self) -> int:
        return self.warm_up_batches + self.timed_batches

    @property
    def files(self) -> list[Path]:
        return sorted(Path(self.input).iterdir())

    @property
    def format(self) -> str:
        return self.files[0].suffix[1:]

    def campaigns(self) -> dict[str, str]:
        """The campaign of each ad."""
        return json.loads(Path(self.input).with_name("ads.json").read_text())


def checkpoint_folder() -> str:
    return str(Path("checkpoint").resolve())


def flatten(pair: tuple[Any, Any]) -> list[Any]:
    """A key and its value as one row."""
    return [part for side in pair for part in (side if isinstance(side, tuple) else [side])]


def digest_of(rows: Iterable[Iterable[Any]]) -> Digest:
    """The number of rows and a checksum that does not depend on their order."""
    count = checksum = 0
    for row in rows:
        count += 1
        checksum += zlib.crc32(" ".join(map(str, row)).encode())
    return count, checksum


def combine(digests: Iterable[Digest]) -> Digest:
    return tuple(map(sum, zip(*digests, strict=True)))


def report(seconds: float, digest: Digest) -> None:
    report_fields(seconds=seconds, digest=digest)


def report_fields(**fields: Any) -> None:
    print(RESULT_PREFIX + json.dumps(fields), flush=True)
