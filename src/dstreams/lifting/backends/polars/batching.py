"""Decides which chunks go to Polars, and gathers those into batches."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from dstreams.lifting.frontend.captures import Found
from dstreams.lifting.options import Lifting
from dstreams.pipeline.loops import Chunks
from dstreams.pipeline.packed import Packed
from dstreams.storage.lines import TextBlock

if TYPE_CHECKING:
    from dstreams.lifting.backends.polars.totals import Totals
    from dstreams.lifting.policy import Plan

# Each operation on Polars has a fixed cost, which this much time in the loop makes up for.
_LEAST_SECONDS = 0.01
# Importing Polars takes about 0.2 s, and is put off until the loop has spent half of that.
_SECONDS_BEFORE_IMPORT = 0.1
# One timing on a busy machine says little.
_MOST_SLOWDOWN = 1.1
# Columns take up to twenty times the room of the text.
_SHARE_OF_MEMORY = 64
_MOST_BYTES = 8 << 20
_SAMPLES = 8


class Batcher:
    def __init__(
        self,
        plan: "Plan",
        slots: Sequence[Found],
        tally: Callable[..., None],
        table: dict[Any, Any],
        packed: list[Packed] | None,
    ) -> None:
        """While the table is empty, totals go in `packed` instead, if that is given."""
        self._plan, self._slots, self._tally = plan, slots, tally
        self._table, self._packed = table, packed

    def leftovers(self, chunks: Chunks, lifting: Lifting) -> Iterator[Iterable[Any]]:
        """Combine what Polars can. Yield the other chunks, which must be combined at once."""
        plan, is_forced = self._plan, lifting.is_forced
        most = min(_MOST_BYTES, lifting.memory_limit // _SHARE_OF_MEMORY)
        for batch, size in _batches(chunks, lambda: most if is_forced or self._is_ready() else 0):
            if size and (is_forced or self._is_worth_trying(size)) and self._combine(batch, size):
                # The reader looks at the size of the table after each chunk.
                yield ()
                continue
            self._unpack()
            start = time.process_time()
            yield from batch
            if size:
                plan.note_loop(size, time.process_time() - start)

    def _is_ready(self) -> bool:
        spent = self._plan.seconds_since_fallback
        return spent > (_LEAST_SECONDS if "polars" in sys.modules else _SECONDS_BEFORE_IMPORT)

    def _is_worth_trying(self, size: int) -> bool:
        is_long = self._is_ready() and self._seconds_in_loop(size) > _LEAST_SECONDS
        return is_long and self._plan.vector_patience.takes_chance()

    def _seconds_in_loop(self, size: int) -> float:
        return size * self._plan.loop_seconds / max(1, self._plan.loop_bytes)

    def _combine(self, batch: list[Any], size: int) -> bool:
        from dstreams.lifting.backends.polars.vector import Vectorized

        plan, start = self._plan, time.process_time()
        assert plan.folds
        attempt = Vectorized(plan.translation, plan.folds, self._slots)
        try:
            if outcome := attempt.totals(batch):
                self._add(*outcome)
        except Exception:
            plan.vector_patience.note(False)
            return False
        self._tally(*(attempt.seen[step] for step in range(plan.translation.steps)))
        seconds = time.process_time() - start
        plan.vector_patience.note(seconds < _MOST_SLOWDOWN * self._seconds_in_loop(size))
        return True

    def _add(self, totals: "Totals", starts: Sequence[Any]) -> None:
        may_pack = self._packed is not None and not self._table and totals.is_final
        if may_pack and self._packed == []:
            self._packed.append(totals)
        elif not (may_pack and self._packed and self._packed[0].absorb(totals)):
            self._unpack()
            totals.add_to(self._table, starts)

    def _unpack(self) -> None:
        if self._packed:
            self._table.update(self._packed.pop())


def _batches(chunks: Chunks, most: Callable[[], int]) -> Iterator[tuple[list[Any], int]]:
    """Each with its size. A chunk that cannot wait comes alone, with a size of 0."""
    batch: list[Any] = []
    total = 0
    try:
        for chunk in chunks:
            size = _size(chunk)
            if batch and not size:
                yield batch, total
                batch, total = [], 0
            batch.append(chunk)
            total += size
            if not size or total >= most():
                yield batch, total
                batch, total = [], 0
    except Exception:
        # An earlier record may have an error of its own, which is the one to raise.
        yield batch, total
        raise
    if batch:
        yield batch, total


def _size(chunk: Iterable[Any]) -> int:
    """About how many bytes a chunk has, or 0 if it may change while later ones are read."""
    if isinstance(chunk, TextBlock):
        return len(chunk.data)
    if not (isinstance(chunk, list) and chunk and isinstance(chunk[0], str | bytes | tuple | int)):
        return 0
    sample = chunk[:: 1 + len(chunk) // _SAMPLES]
    parts = chain.from_iterable(tuple.__iter__(r) if isinstance(r, tuple) else [r] for r in sample)
    sizes = (len(part) if type(part) in (str, bytes) else 0 for part in parts)
    return len(chunk) * (16 + sum(sizes) // len(sample))
