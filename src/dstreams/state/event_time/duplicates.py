"""The rule of `dropDuplicates`. State holds each key, stamped with the time of its first record."""

from dataclasses import dataclass
from typing import Any

from dstreams.engine.task import Task
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.state.event_time.records import Records
from dstreams.state.event_time.times import Mark
from dstreams.state.log import Changes
from dstreams.state.table import Table


@dataclass
class DropDuplicates:
    records: Records
    # How much later than the first record a duplicate is sure to be known as one.
    within: int
    mark: Mark
    layout: str
    timeout = 0

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        stored = table.stored
        fresh: dict[Any, int] = {}
        for arrivals in self.records.receive(inputs[0]):
            is_first = []
            for key, its_time in zip(arrivals.keys, arrivals.times, strict=True):
                is_first.append(is_new := key not in fresh and key not in stored)
                if is_new:
                    fresh[key] = its_time
            yield self.records.only(arrivals, is_first)
        oldest = self.mark.after - self.within
        kept = {key: its_time for key, its_time in fresh.items() if its_time >= oldest}
        forgotten = table.expiry.take_idle(oldest)
        table.record(task, Changes(list(kept), [None] * len(kept), list(kept.values()), forgotten))
