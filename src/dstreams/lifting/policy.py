"""What a worker has worked out about a run of steps, and how well lifting it has gone."""

import functools
from collections.abc import Sequence
from typing import Any

from dstreams.lifting.backends.polars.folds import Folds, folds_of
from dstreams.lifting.backends.python import inline
from dstreams.lifting.backends.python.json_fields import is_only_decoded
from dstreams.lifting.frontend.translation import translate
from dstreams.lifting.ir import Block, Branch, Combine, Each, Node
from dstreams.lifting.options import Lifting

# Rough costs in nanoseconds. Only their ratios matter.
_CALL, _GUARD, _PAIR, _HANDOVER, _JSON, _FALLBACK = 50, 15, 30, 30, 1500, 3000
_LONGEST_PAUSE = 1024
# Polars itself takes a good part of a smaller limit.
_LEAST_MEMORY = 256 << 20


class Patience:
    """After each failure in a row, twice as many chances are let pass."""

    def __init__(self) -> None:
        self._pause = self._left = 0

    @property
    def has_failed(self) -> bool:
        return self._pause > 0

    def takes_chance(self) -> bool:
        self._left -= 1
        return self._left < 0

    def note(self, has_worked: bool) -> None:
        self._pause = 0 if has_worked else min(2 * self._pause + 1, _LONGEST_PAUSE)
        self._left = self._pause


class Plan:
    def __init__(self, steps: Sequence[Any]) -> None:
        self.translation = translation = translate(steps)
        tree = translation.tree
        ops = {node.op for node in tree.evaluated()}
        self.reads_json = "json" in ops
        self.takes_bytes = self.reads_json and is_only_decoded(tree)
        combines = [block.ending for block in tree.blocks() if isinstance(block.ending, Combine)]
        # What inlining saves on a record that goes all the way.
        self.gain = (
            _CALL * translation.calls
            + _JSON * self.reads_json
            + _PAIR * (bool(combines) and translation.steps > 1)
            - _GUARD * _most_guards(tree)
            - _HANDOVER * (translation.steps < len(steps))
        )
        # By each combiner's `held`. None unless Polars can take the records all the way.
        self.folds: dict[Node, Folds] | None = None
        loops = [s for block in tree.blocks() for s in block.statements if isinstance(s, Each)]
        if combines and not self.reads_json and all(map(_is_over_split, loops)):
            known = {combine.held: folds for combine in combines if (folds := folds_of(combine))}
            self.folds = known if len(known) == len(combines) else None
        # Other records take longer to turn into columns than to combine.
        self._works_on_text = bool(ops & {"method", "slice"})
        self.loop_patience, self.vector_patience = Patience(), Patience()
        # What the loop has done of the records that Polars might have.
        self.loop_bytes, self.loop_seconds = 0, 0.0
        # A record that falls back in the loop would spoil a whole batch on Polars.
        self.seconds_since_fallback, self.has_fallen_back = 0.0, False
        self.loop = functools.cache(self._loop)

    def suits_polars(self, lifting: Lifting) -> bool:
        may_pay = self._works_on_text and lifting.memory_limit >= _LEAST_MEMORY
        return self.folds is not None and (may_pay or lifting.is_forced)

    def note_loop(self, size: int, seconds: float) -> None:
        self.loop_bytes += size
        self.loop_seconds += seconds
        is_clean = not (self.has_fallen_back or self.loop_patience.has_failed)
        self.seconds_since_fallback = self.seconds_since_fallback + seconds if is_clean else 0.0
        self.has_fallen_back = False

    def _loop(self, is_counted: bool) -> inline.Loop:
        debt = 1 + min(100, _FALLBACK // max(1, self.gain))
        return inline.write_loop(self.translation, debt, is_counted)


def _is_over_split(each: Each) -> bool:
    return each.items.op == "method" and each.items.detail.target == "split"


def _most_guards(block: Block) -> int:
    own = sum(isinstance(s, Node) and s.op in ("guard", "readable") for s in block.statements)
    ways = block.ending[-2:] if isinstance(block.ending, Branch | Combine) else ()
    return own + max(map(_most_guards, ways), default=0)
