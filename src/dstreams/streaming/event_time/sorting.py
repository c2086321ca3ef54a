"""Reads a batch once: stores its on-time and its late records apart, and reports their times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from typing import Any, NamedTuple, Protocol

from dstreams.engine.blocks import Block, BlockWriter
from dstreams.engine.lineage import Node, Stage
from dstreams.engine.operators import ReadBlocks, Report
from dstreams.engine.recipes import Stored
from dstreams.engine.task import Operator, Task, Written
from dstreams.pipeline.flow import Columns, Flow
from dstreams.pipeline.rejects import Rejects
from dstreams.pipeline.sites import Site
from dstreams.rdd.dataset import RDD
from dstreams.state.event_time.times import FOREVER, NEVER, Form, form_of, to_micros

ON_TIME, LATE = 0, 1


@dataclass
class Sighting:
    """The times in some records. All but `late` are of those that are on time."""

    late: int = 0
    oldest: int = FOREVER
    newest: int = NEVER
    # Those of the last three records.
    tail: tuple[int, ...] = ()
    form: Form | None = None
    count: int = 0

    def add(self, later: "Sighting") -> None:
        self.late += later.late
        self.count += later.count
        self.oldest, self.newest = min(self.oldest, later.oldest), max(self.newest, later.newest)
        self.tail = (*self.tail, *later.tail)[-3:]
        self.form = self.form or later.form


class Sorter(Protocol):
    """Reads the event time of rows, or of frames."""

    def sort(
        self, flow: Flow, watermark: int, writer: BlockWriter, rejects: Rejects | None
    ) -> Iterator[Sighting]:
        """Add the records to the writer, for the readers `ON_TIME` and `LATE`."""

    def outline(self, step: int, bound: int, flow: Flow) -> list[int]:
        """The first and last time in each `step` up to `bound`, of what it added as `ON_TIME`."""


class _Sorted(NamedTuple):
    blocks: dict[int, list[Block]]
    sighting: Sighting


class SortedBatch:
    def __init__(self, records: RDD, sorter: Sorter, watermark: int) -> None:
        """Runs a job."""
        self._context = records.ctx
        self._stage = stage = Stage(records._then(_Sort(sorter, watermark))._frozen(), Report())
        self._context._complete([stage])
        self.sightings: list[Sighting] = [stage.values[i].sighting for i in stage.indexes]

    def records(self, reader: int) -> RDD:
        return RDD(self._context, Node(_OneSide(self._stage, reader), self._stage.site))


@dataclass
class _Sort:
    sorter: Sorter
    watermark: int

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        writer, seen = BlockWriter(task), Sighting()
        for sighting in self.sorter.sort(inputs[0], self.watermark, writer, task.new_rejects()):
            seen.add(sighting)
        blocks, files = writer.finish()
        return Flow([[Written(_Sorted(blocks, seen), files)]])


class _OneSide(Stored):
    def __init__(self, stage: Stage, reader: int) -> None:
        super().__init__(stage)
        self._reader = reader

    def operator(self, index: int) -> Operator:
        return ReadBlocks(self.stages[0].values[index].blocks.get(self._reader, []))


@dataclass
class RowSorter:
    """Takes records as `timed` gives them, and stores those that are on time as (time, record)."""

    function: Any
    unit: str
    site: Site
    form: Form | None = None

    def timed(self, record: Any) -> int:
        return to_micros(self.function(record), self.unit)

    def sort(
        self, flow: Flow, watermark: int, writer: BlockWriter, rejects: Rejects | None
    ) -> Iterator[Sighting]:
        for pairs in flow.columns(self.site, writer.portion):
            self.form = self.form or form_of(self.function(pairs.values[0]))
            times, records, size = pairs.keys, pairs.values, 0
            if min(times) < watermark:
                size = writer.add(list(compress(records, map(watermark.__gt__, times))), LATE)
                is_on_time = list(map(watermark.__le__, times))
                times, records = _only(times, is_on_time), _only(records, is_on_time)
            size += writer.add(Columns(times, records), ON_TIME)
            writer.portion.adjust(len(pairs), size)
            oldest, newest = min(times, default=FOREVER), max(times, default=NEVER)
            late, tail = len(pairs) - len(times), tuple(times[-3:])
            yield Sighting(late, oldest, newest, tail, self.form, len(times))

    def outline(self, step: int, bound: int, flow: Flow) -> list[int]:
        times = sorted(time for time, _ in flow.rows() if time <= bound)
        steps = (list(its_times) for _, its_times in groupby(times, step.__rfloordiv__))
        return [time for its_times in steps for time in (its_times[0], its_times[-1])]


def _only(items: Sequence[Any], is_kept: list[bool]) -> list[Any]:
    return list(compress(items, is_kept))
