"""Builds the nodes of `runningAggregate`."""

from collections.abc import Sequence

from dstreams.engine.hashing import Partitioner
from dstreams.operators.aggregates.aggregate import Aggregate, check_aggregates
from dstreams.operators.aggregates.running import RunningAggregate
from dstreams.operators.frame_nodes import column_names, of_state, once_per_schema
from dstreams.operators.frames import Frames
from dstreams.operators.stateful import Stateful, Tables
from dstreams.rdd.rdd import RDD
from dstreams.state.store import Rule
from dstreams.streaming.graph import StreamNode


def running_aggregate(
    parent: StreamNode,
    by: str | Sequence[str],
    aggregates: dict[str, Aggregate],
    partitions: int,
    name: str | Aggregate | None,
) -> StreamNode:
    if isinstance(name, Aggregate):
        aggregates, name = {"name": name, **aggregates}, None
    keys = column_names(by)
    check_aggregates(keys, aggregates)
    partitioner = Partitioner(partitions if keys else 1)
    plan = once_per_schema(lambda schema: RunningAggregate(schema, keys, aggregates))

    def prepare(frames: Frames) -> tuple[Rule, list[RDD]]:
        rule = plan(frames.schema)
        return rule, [frames.scattered(rule.scatter, partitioner)]

    traits = [*keys, *sorted(f"{one} {one.column}" for one in aggregates.values())]
    state = Stateful([parent], "runningAggregate", name, Tables(partitioner), prepare, traits)
    return of_state(state, lambda schema: plan(schema).output_schema)
