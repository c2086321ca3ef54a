"""The rule of `joinWithin`.

State holds the records that may still match under (key, side, slot), where a slot is a stretch of
time as long as the bound. So a record looks into two slots, however many its key has. A slot is a
list of (time, has matched, value) in order of time, stamped with when its first record expires.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from dstreams.engine.memory import collector_paused
from dstreams.engine.task import Task
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.state.event_time.records import Match, Records
from dstreams.state.event_time.times import Mark
from dstreams.state.log import Changes
from dstreams.state.table import Table
from dstreams.state.values import freeze_all, thaw

_LEFT, _RIGHT = 0, 1
_LEAST_SLOT = 1_000_000
_EMIT_ROWS = 1 << 15

Slots = dict[tuple[Any, int, int], list[tuple[int, bool, Any]]]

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
    layout: str
    timeout = 0

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        with collector_paused():
            yield from self._join(task, table, inputs)

    def _join(self, task: Task, table: Table, inputs: tuple[Flow, ...]) -> Chunks:
        changed: Slots = {}
        matches: list[Match] = []
        for side, flow in enumerate(inputs):
            for match in self._take(side, flow, table.stored, changed):
                matches.append(match)
                if len(matches) == _EMIT_ROWS:
                    yield self.left.joined(self.right, matches)
                    matches = []
        matches += self._expire(task, table, changed)
        if matches:
            yield self.left.joined(self.right, matches)

    def _take(
        self, side: int, flow: Flow, stored: dict[Any, Any], changed: Slots
    ) -> Iterator[Match]:
        """Match one side's records with all of the other's so far, and add them to their slots."""
        records = (self.left, self.right)[side]
        least, most = (self.least, self.most) if side == _LEFT else (-self.most, -self.least)
        width = max(most - least, _LEAST_SLOT)
        marks_others = self.keeps_unmatched and side == _RIGHT
        read: Slots = {}
        grown: Slots = {}
        for arrivals in records.receive(flow):
            values = records.values(arrivals)
            for key, time, value in zip(arrivals.keys, arrivals.times, values, strict=True):
                if key is None or (type(key) is tuple and None in key):
                    if self.keeps_unmatched and side == _LEFT:
                        yield key, time, value, None
                    continue
                has_matched = False
                for number in range((time + least) // width, (time + most) // width + 1):
                    slot = key, 1 - side, number
                    others = changed.get(slot) or read.get(slot)
                    if others is None:
                        if slot not in stored:
                            continue
                        others = read[slot] = thaw(stored[slot])
                    start = bisect_left(others, time + least, key=_time)
                    for index in range(start, bisect_right(others, time + most, start, key=_time)):
                        other_time, other_has_matched, other = others[index]
                        has_matched = True
                        if side == _LEFT:
                            yield key, time, value, other
                            continue
                        yield key, other_time, other, value
                        if marks_others and not other_has_matched:
                            others[index] = other_time, True, other
                            changed[slot] = others
                grown.setdefault((key, side, time // width), []).append((time, has_matched, value))
        for slot, added in grown.items():
            changed[slot] = thaw(stored[slot]) + added if slot in stored else added
            changed[slot].sort(key=_time)

    def _expire(self, task: Task, table: Table, changed: Slots) -> list[Match]:
        """Store the slots without what can match no more. Return the unmatched among that."""
        closing, stored = self.mark.closing, table.stored
        for slot in table.expiry.take_idle(closing):
            if slot not in changed:
                changed[slot] = thaw(stored[slot])
        unmatched: list[Match] = []
        slots, contents, stamps, emptied = [], [], [], []
        for slot, held in changed.items():
            key, side, _ = slot
            reach = self.most if side == _LEFT else -self.least
            count = bisect_left(held, closing - reach, key=_time)
            if count and self.keeps_unmatched and side == _LEFT:
                unmatched += [(key, t, v, None) for t, matched, v in held[:count] if not matched]
            if count < len(held):
                slots.append(slot)
                contents.append(held[count:])
                stamps.append(held[count][0] + reach)
            elif slot in stored:
                emptied.append(slot)
        table.record(task, Changes(slots, freeze_all(contents), stamps, emptied))
        return unmatched
