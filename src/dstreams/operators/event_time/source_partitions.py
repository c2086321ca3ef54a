"""Traces a batch's records back to the partitions of their sources, which are called lanes."""

from collections.abc import Sequence

from dstreams.connectors.queue import QueueSource
from dstreams.engine.lineage import Node
from dstreams.rdd.rdd import RDD
from dstreams.streaming.graph import Batch, Input, StreamNode


class Lanes:
    def __init__(self, stream: StreamNode) -> None:
        found = {stream: None}
        pending = [stream]
        while pending:
            parents = [parent for parent in pending.pop().parents if parent not in found]
            found.update(dict.fromkeys(parents))
            pending += parents
        self.inputs = [template for template in found if isinstance(template, Input)]

    def of_partitions(self, batch: Batch, rdd: RDD) -> list[str | None]:
        """The lane of each partition, or None if it may hold the records of several."""
        named = {i: i.source.partitions(batch.plans[i.source]) for i in self.inputs}
        if list(named.values()) == [None]:
            return [_lane(self.inputs[0], "")] * rdd.getNumPartitions()
        roots: dict[Node, Sequence[str | None]] = {}
        for template, names in named.items():
            node = template.made[batch.time].node
            names = [""] * node.count if names is None else names
            roots[node] = [None if name is None else _lane(template, name) for name in names]
        return [_origin(rdd.node, index, roots) for index in range(rdd.getNumPartitions())]

    def lagging(self, batch: Batch) -> list[str]:
        return [_lane(i, name) for i in self.inputs for name in batch.lagging.get(i.source, ())]

    def have_backlog(self, batch: Batch) -> bool:
        """The batches that wait in a queue stand for input that is still to arrive."""
        sources = (i.source for i in self.inputs if not isinstance(i.source, QueueSource))
        return any(batch.lagging.get(source) for source in sources)

    def balance(self, ahead: Sequence[str]) -> None:
        for template in self.inputs:
            prefix = _lane(template, "")
            template.source.balance([a.removeprefix(prefix) for a in ahead if a.startswith(prefix)])


def _lane(template: Input, partition: str) -> str:
    return f"{template.identity.key}/{partition}"


def _origin(node: Node, index: int, roots: dict[Node, Sequence[str | None]]) -> str | None:
    lanes: set[str | None] = set()
    pending = [(node, index)]
    while pending:
        node, index = pending.pop()
        if node in roots:
            lanes.add(roots[node][index])
        elif node.recipe.stages:
            return None
        else:
            pending += node.recipe.needs(index)
    return lanes.pop() if len(lanes) == 1 else None
