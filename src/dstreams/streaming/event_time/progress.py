"""How far event time has come. A lane is a partition of one of the stream's sources."""

from collections.abc import Collection, Mapping
from statistics import median_low
from typing import NamedTuple

import msgspec

from dstreams.state.event_time.times import FOREVER, NEVER, Form
from dstreams.streaming.event_time.sorting import Sighting


class Policy(NamedTuple):
    """The settings of a watermark, in microseconds."""

    delay: int
    idle: int | None
    max_jump: int
    max_ahead: int


class Progress(msgspec.Struct):
    """What the checkpoint holds of a watermark. docs/checkpoints.md specifies it."""

    watermark: int = NEVER
    newest: int = NEVER
    # The times of the last two records.
    recent: tuple[int, ...] = ()
    # The lanes that hold the watermark: how far each has come, or else `newest` when it was found.
    reached: dict[str, int] = {}
    unstarted: dict[str, int] = {}
    # How long no record has come, in batch time.
    silence: int = 0
    late: int = 0
    form: Form | None = None
    # Whether the stream began ahead of the clock, which then says nothing of its times.
    is_ahead: bool = False

    def clock_bound(self, seen: list[Sighting], bound: int) -> int:
        """`bound`, unless the stream has had three records or more and all were after it."""
        if self.newest == NEVER and len(self.recent) + sum(len(one.tail) for one in seen) >= 3:
            self.is_ahead |= min([*self.recent, *(one.oldest for one in seen)]) > bound
        return FOREVER if self.is_ahead else bound

    def middles(self, seen: list[Sighting]) -> list[int]:
        """For each of these, the middle one of the last three times, which no one record moves."""
        last_times = [time for sighting in seen for time in sighting.tail]
        if not last_times:
            return [NEVER] * len(seen)
        earlier = (*self.recent[:1], *self.recent) or (min(last_times),) * 2
        return [median_low((*earlier, *sighting.tail)[-3:]) for sighting in seen]

    def advance(
        self,
        seen: Mapping[str | None, Sighting],
        lagging: Collection[str],
        delay: int,
        is_live: bool,
    ) -> None:
        """Take in a batch. Under None are the records whose lanes are not known."""
        # A lane that has just delivered is not idle yet, even if that was all that it had.
        active = [lane for lane, one in seen.items() if lane and one.newest > NEVER and is_live]
        reached, unstarted = {}, {}
        for lane in (*lagging, *active):
            if lane in seen or lane in self.reached:
                newest = seen[lane].newest if lane in seen else NEVER
                reached[lane] = max(newest, self.reached.get(lane, NEVER))
            else:
                # Records that were read before the lane had any could not have waited for it.
                unstarted[lane] = self.unstarted.get(lane, self.newest)
        self.reached, self.unstarted = reached, unstarted
        for sighting in seen.values():
            self.newest = max(self.newest, sighting.newest)
            self.recent = (*self.recent, *sighting.tail)[-2:]
            self.late += sighting.late
            self.form = self.form or sighting.form
        self.move_to(min([self.newest, *reached.values(), *unstarted.values()]) - delay)

    def move_to(self, time: int) -> None:
        self.watermark = max(self.watermark, time)

    def lanes_ahead(
        self, seen: Mapping[str | None, Sighting], lagging: Collection[str]
    ) -> list[str]:
        """Those that the slowest would be nearer to if it had the next batch to itself.

        The nearest come first.
        """
        reached = self.reached
        begun = sorted((lane for lane in lagging if lane in reached), key=reached.__getitem__)
        strides = [one.newest - one.oldest for one in seen.values() if one.newest > NEVER]
        margin = min(strides, default=0) // 2
        return [lane for lane in begun if reached[lane] > reached[begun[0]] + margin]
