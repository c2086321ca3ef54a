"""Decides which chunks go to Polars, and gathers those into batches."""

import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from dstreams.lifting import ir
from dstreams.lifting.backends.history import LiftHistory
from dstreams.lifting.backends.polars.folds import folds_of
from dstreams.lifting.backends.python.json_fields import JsonUses
from dstreams.lifting.backends.task_run import TaskRun
from dstreams.lifting.frontend.translation import Translation
from dstreams.lifting.ir import Block
from dstreams.pipeline.loops import Chunks
from dstreams.storage.lines import TextBlock

if TYPE_CHECKING:
    from dstreams.lifting.backends.polars.totals import PackedTotals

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


class PolarsBackend:
    def __init__(self, translation: Translation, history: LiftHistory) -> None:
        self._translation, self._history = translation, history
        self._folds = {c.held: folds for c in translation.tree.combines() if (folds := folds_of(c))}
        self._json = functools.cache(functools.partial(JsonUses, translation.tree))

    @staticmethod
    def accepts(tree: Block) -> bool:
        """A tree that ends in known folds, and whose loops do nothing but append to lists."""
        combines = tree.combines()
        folding = [way for combine in combines for way in (combine.first, combine.later)]
        return (
            bool(combines)
            and all(map(folds_of, combines))
            and not any(way.loops() or ir.Own in map(type, way.evaluated()) for way in folding)
            and all(map(_is_simple_loop, tree.loops()))
            and all(map(_only_appends, tree.evaluated()))
        )

    def run(self, chunks: Chunks, run: TaskRun) -> Chunks:
        """Combine what Polars can. Yield the other chunks, which must be combined at once.

        A run with no table wants the values of each key, which are yielded as `Grouped`.
        """
        is_forced = run.lifting.is_forced
        most = min(_MOST_BYTES, run.lifting.memory_limit // _SHARE_OF_MEMORY)
        for batch, size in _batches(chunks, lambda: most if is_forced or self._is_ready() else 0):
            is_tried = size and (is_forced or self._is_worth_trying(size))
            if is_tried and (made := self._combine(batch, size, run)) is not None:
                yield from made
                continue
            _unpack(run)
            start = time.process_time()
            yield from batch
            if size:
                self._history.note_loop(size, time.process_time() - start)

    def _is_ready(self) -> bool:
        spent = self._history.seconds_since_fallback
        return spent > (_LEAST_SECONDS if "polars" in sys.modules else _SECONDS_BEFORE_IMPORT)

    def _is_worth_trying(self, size: int) -> bool:
        is_long = self._is_ready() and self._seconds_in_loop(size) > _LEAST_SECONDS
        return is_long and self._history.vector_patience.takes_chance()

    def _seconds_in_loop(self, size: int) -> float:
        return size * self._history.loop_seconds / max(1, self._history.loop_bytes)

    def _combine(self, batch: list[Any], size: int, run: TaskRun) -> Chunks | None:
        from dstreams.lifting.backends.polars.totals import PackedTotals, groups_of
        from dstreams.lifting.backends.polars.vector import Vectorized

        start = time.process_time()
        attempt = Vectorized(self._translation, self._folds, self._json(), run.slots)
        # The reader looks at the size of the table after each chunk.
        made: Chunks = [()]
        try:
            if terms := attempt.terms(batch):
                if run.table is None:
                    made = groups_of(terms.layout, terms.frame)
                else:
                    _add(run, PackedTotals.of_rows(terms.layout, terms.frame), terms.starts)
        except Exception:
            self._history.note_polars("could not take the records")
            return None
        run.tally(*(attempt.seen[step] for step in range(self._translation.steps)))
        seconds = time.process_time() - start
        is_quick = run.lifting.is_forced or seconds < _MOST_SLOWDOWN * self._seconds_in_loop(size)
        self._history.note_polars(None if is_quick else "was slower than the loop")
        return made


def _is_simple_loop(loop: ir.Each | ir.Loop) -> bool:
    # A range takes no room, but its items would.
    if isinstance(items := loop.item.items, ir.Call) and items.function is range:
        return False
    return isinstance(loop, ir.Each) or not loop.start.variables


def _only_appends(node: ir.Expr) -> bool:
    if isinstance(node, ir.Change):
        return node.name in ("append", "yield") and len(node.arguments) == 1
    return not isinstance(node, ir.Own) or isinstance(node.value, ir.MakeList)


def _add(run: TaskRun, totals: "PackedTotals", starts: Sequence[Any]) -> None:
    assert run.table is not None
    may_pack = run.packed is not None and not run.table and totals.is_final
    if may_pack and run.packed == []:
        run.packed.append(totals)
    elif not (may_pack and run.packed and run.packed[0].absorb(totals)):
        _unpack(run)
        totals.add_to(run.table, starts)


def _unpack(run: TaskRun) -> None:
    if run.packed and run.table is not None:
        run.table.update(run.packed.pop())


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
