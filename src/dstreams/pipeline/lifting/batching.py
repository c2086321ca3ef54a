"""Decides which chunks go to Polars, and gathers those into batches."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from dstreams.pipeline.lifting.captures import Found
from dstreams.pipeline.loops import Lifting

if TYPE_CHECKING:
    from dstreams.pipeline.lifting.plans import Plan

# Each operation on Polars has a fixed cost, which this much time in the loop makes up for.
_LEAST_SECONDS = 0.004
# Importing Polars takes about 0.2 s, and is put off until the loop has spent half of that.
_SECONDS_BEFORE_IMPORT = 0.1
# Its columns take up to twenty times the room of the text.
_SHARE_OF_MEMORY = 64
_MOST_BYTES = 8 << 20
_SAMPLES = 8


class Batcher:
    def __init__(
        self,
        plan: "Plan",
        slots: Sequence[Found],
        table: dict[Any, Any],
        tally: Callable[..., None],
    ) -> None:
        self._plan, self._slots, self._table, self._tally = plan, slots, table, tally

    def leftovers(self, chunks: Iterable[Any], lifting: Lifting) -> Iterator[Iterable[Any]]:
        """Combine what Polars can. Yield the other chunks, which must be combined at once."""
        plan, is_forced = self._plan, lifting.is_forced
        size = min(_MOST_BYTES, lifting.memory_limit // _SHARE_OF_MEMORY)
        for batch in _batches(chunks, lambda: size if is_forced or self._is_ready() else 0):
            if not _is_listed(batch[0]):
                yield from batch
                continue
            length = sum(map(len, batch))
            if (is_forced or self._is_worth_trying(length)) and self._combine(batch, length):
                # The reader looks at the size of the table after each chunk.
                yield ()
                continue
            start = time.thread_time()
            yield from batch
            seconds = time.thread_time() - start
            plan.loop_seconds += seconds
            plan.loop_records += length

    def _is_ready(self) -> bool:
        spent = self._plan.loop_seconds
        return spent > (_LEAST_SECONDS if "polars" in sys.modules else _SECONDS_BEFORE_IMPORT)

    def _is_worth_trying(self, length: int) -> bool:
        is_long = self._is_ready() and self._seconds_in_loop(length) > _LEAST_SECONDS
        return is_long and self._plan.vector_patience.takes_chance()

    def _seconds_in_loop(self, length: int) -> float:
        return length * self._plan.loop_seconds / max(1, self._plan.loop_records)

    def _combine(self, batch: list[list[Any]], length: int) -> bool:
        from dstreams.pipeline.lifting.columns import column_of
        from dstreams.pipeline.lifting.vector import Vectorized

        plan, start = self._plan, time.process_time()
        assert plan.folds
        attempt = Vectorized(plan.translation, plan.folds, self._slots)
        try:
            attempt.combine(column_of(list(chain.from_iterable(batch))), length, self._table)
        except Exception:
            plan.vector_patience.note(False)
            return False
        self._tally(*(attempt.seen[step] for step in range(plan.translation.steps)))
        plan.vector_patience.note(time.process_time() - start < self._seconds_in_loop(length))
        return True


def _is_listed(chunk: Any) -> bool:
    """Whether the chunk will stay as it is while later ones are read."""
    return (
        isinstance(chunk, list)
        and bool(chunk)
        and isinstance(chunk[0], str | bytes | tuple | int | float)
    )


def _batches(chunks: Iterable[Any], size: Callable[[], int]) -> Iterator[list[Any]]:
    batch: list[Any] = []
    room = size()
    remaining = iter(chunks)
    while True:
        try:
            chunk = next(remaining, None)
        except Exception:
            # A record that came earlier may have an error of its own, which is the one to raise.
            yield from [batch][: len(batch)]
            raise
        if batch and not _is_listed(chunk):
            yield batch
            batch, room = [], size()
        if chunk is None:
            return
        batch.append(chunk)
        room -= _estimated_bytes(chunk) if _is_listed(chunk) else room
        if room <= 0:
            yield batch
            batch, room = [], size()


def _estimated_bytes(chunk: list[Any]) -> int:
    sample = chunk[:: 1 + len(chunk) // _SAMPLES]
    parts = chain.from_iterable(r if isinstance(r, tuple) else [r] for r in sample)
    return (
        len(chunk)
        * sum(len(p) + 8 if isinstance(p, str | bytes) else 16 for p in parts)
        // len(sample)
    )
