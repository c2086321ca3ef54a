"""The map side of a shuffle: sinks that divide records among the readers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dstreams.engine.blocks import BlockWriter, ShuffleWriter
from dstreams.engine.hashing import Partitioner, deal
from dstreams.engine.task import Task, Written
from dstreams.pipeline.chunks import Pairs
from dstreams.pipeline.flow import Flow
from dstreams.sites import Site


def scatter(
    flow: Flow,
    place: Callable[[Sequence[Any]], list[int]],
    readers: int,
    writer: BlockWriter,
    site: Site,
    may_group: bool = False,
) -> Written:
    """Write pairs for the readers that `place` picks for their keys, keeping their order.

    With `may_group`, that is the order of each key's values, and of the keys' first pairs.
    """

    def places_of(keys: Sequence[Any]) -> list[int]:
        try:
            return place(keys)
        except Exception as error:
            site.blame(error)
            raise

    if packed := flow.as_one_packed():
        for reader, part in ({0: packed} if readers == 1 else packed.divided(places_of)).items():
            writer.add(part, reader)
        return writer.finish()
    for pairs in (flow.groups if may_group else flow.columns)(site, writer.portion):
        if readers == 1:
            size = writer.add(pairs)
        else:
            places = places_of(pairs.keys)
            keys, values = deal(pairs.keys, places, readers), deal(pairs.values, places, readers)
            size = sum(
                writer.add(type(pairs)(keys[r], values[r]), r) for r in range(readers) if keys[r]
            )
        if isinstance(pairs, Pairs):
            writer.portion.adjust(len(pairs), size)
    return writer.finish()


@dataclass
class ShuffleByKey:
    partitioner: Partitioner
    site: Site
    may_group: bool = False

    def write(self, task: Task, flow: Flow) -> Written:
        readers = self.partitioner.numPartitions
        writer = ShuffleWriter(task, readers)
        return scatter(flow, self.partitioner.place, readers, writer, self.site, self.may_group)


class ShuffleAddressed:
    """For records that are already (reader, chunk)."""

    def write(self, task: Task, flow: Flow) -> Written:
        writer = ShuffleWriter(task)
        for reader, chunk in flow.rows():
            writer.add(chunk, reader)
        return writer.finish()
