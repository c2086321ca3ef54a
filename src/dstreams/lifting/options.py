"""What a worker that lifts is told."""

from typing import NamedTuple


class Lifting(NamedTuple):
    # Whether to lift even where it does not pay.
    is_forced: bool
    memory_limit: int
