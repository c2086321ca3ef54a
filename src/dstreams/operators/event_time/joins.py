"""The rule of `joinWithin`.

State holds the records that may still match under (key, side, slot), where a slot is a stretch of
time as long as the bound. So a record looks into two slots, however many its key has. A slot is a
list of (time, has matched, value) in order of time, stamped with when its first record expires.

Each match has a key that sorts it into the order of the left input. Matches are emitted by their
partition of the output, and pickled, so that the shuffle to it only copies bytes.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any

from dstreams.engine.hashing import portable_hash
from dstreams.engine.memory import collector_paused
from dstreams.engine.task import Task
from dstreams.operators.event_time.records import LeftOut, Match, Records, partition_of
from dstreams.operators.event_time.times import FOREVER, Mark
from dstreams.operators.layouts import Layout
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.state.log import Changes
from dstreams.state.table import Table
from dstreams.state.values import freeze_all, thaw
from dstreams.storage.pickles import dumps

_LEFT, _RIGHT = 0, 1
_LEAST_SLOT = 1_000_000
_EMIT_ROWS = 1 << 13
# In place of the position of a record that came in an earlier batch.
_EARLIER = -1

# While a batch runs, each record also has its position.
Slots = dict[tuple[Any, int, int], list[tuple[int, bool, Any, int]]]
Ordered = tuple[Any, Match]

_time = itemgetter(0)


@dataclass
class JoinWithin:
    """Matches records of a key where the right time less the left is from `least` to `most`."""

    left: Records
    right: Records
    least: int
    most: int
    keeps_unmatched: bool
    mark: Mark
    layout: Layout
    timeout = 0

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        with collector_paused():
            yield from self._join(task, table, inputs)

    def _join(self, task: Task, table: Table, inputs: tuple[Flow, ...]) -> Chunks:
        changed: Slots = {}
        for side, flow in enumerate(inputs):
            yield from self._addressed(self._take(side, flow, table.stored, changed))
        yield from self._addressed(iter(self._expire(task, table, changed)))

    def _addressed(self, found: Iterator[Ordered | LeftOut]) -> Chunks:
        while some := list(islice(found, _EMIT_ROWS)):
            yield [one for one in some if isinstance(one, LeftOut)]
            piles: dict[int, list[Any]] = defaultdict(list)
            for one in some:
                if not isinstance(one, LeftOut):
                    piles[_partition_of_match(one[0])].append(one)
            yield [(reader, [dumps(pile)]) for reader, pile in piles.items()]

    def _reach(self, side: int) -> int:
        """How much later than a record of this side its partners can be."""
        return self.most if side == _LEFT else -self.least

    def _take(
        self, side: int, flow: Flow, stored: dict[Any, Any], changed: Slots
    ) -> Iterator[Ordered | LeftOut]:
        """Match one side's records with all of the other's so far, and add them to their slots."""
        records = (self.left, self.right)[side]
        least, most = -self._reach(1 - side), self._reach(side)
        width = max(most - least, _LEAST_SLOT)
        open_from = self.mark.before - max(most, 0)
        marks_others = self.keeps_unmatched and side == _RIGHT
        read: Slots = {}
        grown: Slots = {}
        for arrivals in records.receive(flow):
            late = set()
            values = records.values(arrivals)
            for key, traced, position, value in zip(*arrivals[:3], values, strict=True):
                time = int(traced)
                if key is None or (type(key) is tuple and None in key):
                    if self.keeps_unmatched and side == _LEFT:
                        yield _ordered((key, time, value, None), position)
                    continue
                has_matched = False
                for number in range((time + least) // width, (time + most) // width + 1):
                    slot = key, 1 - side, number
                    others = changed.get(slot) or read.get(slot)
                    if others is None:
                        if slot not in stored:
                            continue
                        others = read[slot] = _loaded(stored[slot])
                    start = bisect_left(others, time + least, key=_time)
                    for index in range(start, bisect_right(others, time + most, start, key=_time)):
                        other_time, other_has_matched, other, other_position = others[index]
                        has_matched = True
                        if side == _LEFT:
                            yield _ordered((key, time, value, other), position)
                            continue
                        yield _ordered((key, other_time, other, value), other_position, position)
                        if marks_others and not other_has_matched:
                            others[index] = other_time, True, other, other_position
                            changed[slot] = others
                if has_matched or time >= open_from:
                    held = time, has_matched, value, position
                    grown.setdefault((key, side, time // width), []).append(held)
                else:
                    late.add(position)
            if late:
                is_late = [position in late for position in arrivals.positions]
                yield LeftOut(records.evidence(arrivals, is_late), side)
        for slot, added in grown.items():
            changed[slot] = _loaded(stored[slot]) + added if slot in stored else added
            changed[slot].sort(key=_time)

    def _expire(self, task: Task, table: Table, changed: Slots) -> list[Ordered]:
        """Store the slots without what can match no more. Return the unmatched among that."""
        closing, stored = self.mark.closing, table.stored
        for slot in table.expiry.take_idle(closing):
            if slot not in changed:
                changed[slot] = _loaded(stored[slot])
        unmatched: list[Ordered] = []
        slots, contents, stamps, emptied = [], [], [], []
        # A record stays until its last possible partner has closed too, so an open one finds it.
        stays = [max(self._reach(side), self.most - self.least) for side in (_LEFT, _RIGHT)]
        for slot, held in changed.items():
            key, side, _ = slot
            may_wait = self.keeps_unmatched and side == _LEFT
            kept, stamp = [], FOREVER
            for time, has_matched, value, position in held:
                is_waiting = may_wait and not has_matched
                if (expiry := time + (self.most if is_waiting else stays[side])) >= closing:
                    kept.append((time, has_matched, value))
                    stamp = expiry if expiry < stamp else stamp
                elif is_waiting:
                    unmatched.append(_ordered((key, time, value, None), position))
            if kept:
                slots.append(slot)
                contents.append(kept)
                stamps.append(stamp)
            elif slot in stored:
                emptied.append(slot)
        table.record(task, Changes(slots, freeze_all(contents), stamps, emptied))
        return unmatched


def _partition_of_match(order: Any) -> int:
    """The first is for left records of earlier batches. Those of the left input follow."""
    return 0 if type(order) is tuple else 1 + partition_of(order)


def _ordered(match: Match, left_position: int, right_position: int = _EARLIER) -> Ordered:
    if left_position != _EARLIER:
        return left_position, match
    # The hash breaks ties in the same way for any number of workers.
    return (match[1], right_position, portable_hash(match[0])), match


def _loaded(slot: Any) -> list[tuple[int, bool, Any, int]]:
    return [(time, has_matched, value, _EARLIER) for time, has_matched, value in thaw(slot)]
