"""What workers do with the frames of a partition."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import polars as pl

from dstreams.engine.blocks import BlockWriter, read_blocks
from dstreams.engine.task import Task
from dstreams.pipeline.chunks import Frame
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.sql.compiler import Moment
from dstreams.sql.expressions import SortOrder
from dstreams.sql.plan.aggregation import Aggregator
from dstreams.sql.plan.ordering import key_of, sorted_by
from dstreams.sql.plan.rowwise import Steps

Change = Callable[..., pl.DataFrame]

_BATCH_BYTES = 16 << 20
_SPILL_BUCKETS = 64
# An operator needs several times the size of its input.
_SHARE_OF_MEMORY = 6


def concatenated(frames: Iterable[pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
    given = list(frames)
    if not schema:
        return pl.DataFrame(height=sum(frame.height for frame in given))
    return pl.concat(given) if given else pl.DataFrame(schema=schema)


def with_keys(keys: Sequence[str], frame: pl.DataFrame) -> pl.DataFrame:
    """Name the columns by their places."""
    if not keys:
        return pl.DataFrame(height=frame.height)
    return (
        frame
        if frame.columns == keys
        else frame.rename(dict(zip(frame.columns, keys, strict=True)))
    )


def batched(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small frames joined, for work that has a fixed cost for each."""
    held: list[pl.DataFrame] = []
    size = 0.0
    for frame in frames:
        held.append(frame)
        if (size := size + frame.estimated_size()) >= _BATCH_BYTES:
            yield concatenated(held, frame.schema)
            held, size = [], 0
    if held:
        yield concatenated(held, held[0].schema)


def each_frame(change: Change, index: int, flow: Flow) -> Chunks:
    return (Frame(change(frame)) for frame in flow.frames())


def each_batch(change: Change, index: int, flow: Flow) -> Chunks:
    return (Frame(change(frame)) for frame in batched(flow.frames()))


def whole_partition(change: Change, schema: pl.Schema, index: int, flow: Flow) -> Chunks:
    return [Frame(change(concatenated(flow.frames(), schema)))]


def all_frames(
    function: Callable[[Iterator[pl.DataFrame]], Iterator[pl.DataFrame]],
    keys: list[str],
    index: int,
    flow: Flow,
) -> Chunks:
    return (Frame(with_keys(keys, frame)) for frame in function(flow.frames()))


def row_wise(steps: Steps, now: int, is_repeatable: bool, index: int, flow: Flow) -> Chunks:
    moment = Moment(now, index, is_repeatable)
    return (Frame(steps.run(frame, moment)) for frame in flow.frames())


def started(aggregator: Aggregator, now: int, index: int, flow: Flow) -> Chunks:
    moment = Moment(now, index)
    return (Frame(aggregator.start(frame, moment)) for frame in batched(flow.frames()))


def first_rows(
    count: int, order: Sequence[SortOrder], schema: pl.Schema, flow: Flow
) -> pl.DataFrame:
    best = concatenated([], schema)
    for frame in batched(flow.frames()) if order else flow.frames():
        best = sorted_by(order, concatenated([best, frame], schema)).head(count)
        if best.height == count and not order:
            break
    return best


def _buckets(
    frame: pl.DataFrame, keys: Sequence[str], count: int, seed: int
) -> Iterator[tuple[int, Frame]]:
    if count == 1 or not keys:
        yield 0, Frame(frame)
        return
    hashes = pl.struct(pl.col(key).alias(str(place)) for place, key in enumerate(keys)).hash(seed)
    addressed = frame.with_columns((hashes % count).alias("#to"))
    for (bucket,), part in addressed.partition_by("#to", as_dict=True, include_key=False).items():
        yield bucket, Frame(part)


def by_hash(keys: Sequence[str], count: int, index: int, flow: Flow) -> Chunks:
    return (list(_buckets(frame, keys, count, seed=0)) for frame in batched(flow.frames()))


def evenly(count: int, index: int, flow: Flow) -> Chunks:
    for number, frame in enumerate(flow.frames(), index):
        cuts = [frame.height * part // count for part in range(count + 1)]
        parts = (frame.slice(cuts[i], cuts[i + 1] - cuts[i]) for i in range(count))
        yield [((number + i) % count, Frame(part)) for i, part in enumerate(parts) if part.height]


def by_range(order: Sequence[SortOrder], bounds: pl.DataFrame, index: int, flow: Flow) -> Chunks:
    """Sorted in among the rows, the bounds cut them into the readers' shares."""
    marked = bounds.with_columns(pl.lit(True).alias("#to"))
    for frame in batched(flow.frames()):
        both = sorted_by(order, pl.concat([frame, marked], how="diagonal"))
        rows = both.with_columns(pl.col("#to").cum_count()).filter(both["#to"].is_null())
        shares = rows.partition_by("#to", as_dict=True, include_key=False)
        yield [(reader, Frame(part)) for (reader,), part in shares.items()]


def sampled(order: Sequence[SortOrder], flow: Flow) -> tuple[float, list[pl.DataFrame]]:
    """The partition's size in bytes, and a sample of its sort keys."""
    size, samples = 0.0, []
    for frame in batched(flow.frames()):
        size += frame.estimated_size()
        keys = frame.select(list(dict.fromkeys(map(key_of, order))))
        samples.append(keys.sample(min(256, frame.height), seed=0))
    return size, samples


@dataclass
class ByKey:
    """Calls `change` with a frame from each input, which hold all the rows of their keys.

    Inputs that are too large for memory are first divided on disk.
    """

    change: Change
    schemas: Sequence[pl.Schema]
    keys: Sequence[Sequence[str]]

    def run(self, task: Task, index: int, inputs: list[Flow]) -> Flow:
        return Flow(self._chunks(task, [flow.frames() for flow in inputs]))

    def _chunks(self, task: Task, inputs: list[Iterator[pl.DataFrame]]) -> Chunks:
        room: float = task.settings.memory_limit / _SHARE_OF_MEMORY
        held: list[list[pl.DataFrame]] = [[] for _ in inputs]
        for frames, kept in zip(inputs, held, strict=True):
            for frame in frames:
                kept.append(frame)
                if (room := room - frame.estimated_size()) < 0 and self.keys[0]:
                    break
        if room >= 0 or not self.keys[0]:
            yield from self._changed(held)
            return
        sides = zip(held, inputs, self.keys, strict=True)
        spilled = [self._spilled(task, chain(_emptying(h), rest), keys) for h, rest, keys in sides]
        for bucket in range(_SPILL_BUCKETS):
            flows = (Flow(read_blocks(side.get(bucket, ()))) for side in spilled)
            yield from self._changed([list(flow.frames()) for flow in flows])

    def _changed(self, sides: list[list[pl.DataFrame]]) -> Iterator[Frame]:
        if any(sides) or not self.keys[0]:
            yield Frame(self.change(*map(concatenated, sides, self.schemas)))

    def _spilled(
        self, task: Task, frames: Iterable[pl.DataFrame], keys: Sequence[str]
    ) -> dict[int, Any]:
        writer = BlockWriter(task, _SPILL_BUCKETS)
        for frame in batched(frames):
            for bucket, part in _buckets(frame, keys, _SPILL_BUCKETS, seed=1):
                writer.add(part, bucket)
        blocks: dict[int, Any] = writer.finish().value
        return blocks


def _emptying(frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    while frames:
        yield frames.pop(0)
