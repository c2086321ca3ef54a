"""Starts the backend that a master names."""

import re
from typing import NamedTuple

from dstreams.backends.inline import InlineBackend
from dstreams.backends.processes import ProcessBackend, available_cores
from dstreams.engine.driver import Backend

_LOCAL = re.compile(r"local(?:\[\s*(\*|[1-9]\d*)\s*(?:,\s*([1-9]\d*)\s*)?\])?")
_MAX_WORKERS = 1024


class Master(NamedTuple):
    # None for the inline backend.
    workers: int | None
    max_attempts: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Master":
        if text == "inline":
            return cls(None)
        match = _LOCAL.fullmatch(text.strip())
        if not match:
            raise ValueError(
                f"dstreams cannot run on the master {text!r}. Use local[*] for every core, "
                "local[N] for N workers, or inline for a debugger. To leave a script as it is, "
                "start it with: dstreams run --master 'local[*]' SCRIPT"
            )
        workers = available_cores() if match[1] == "*" else int(match[1] or 1)
        if workers > _MAX_WORKERS:
            raise ValueError(f"{text} asks for over {_MAX_WORKERS} processes. Use local[*].")
        return cls(workers, int(match[2]) if match[2] else None)

    def start(self, scratch: str, memory_limit: int, environment: dict[str, str]) -> Backend:
        if self.workers is None:
            return InlineBackend(scratch, memory_limit)
        return ProcessBackend(self.workers, scratch, memory_limit, environment)
