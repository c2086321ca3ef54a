"""Builds the nodes of the operators that keep state for each key of (key, value) pairs."""

from collections.abc import Callable, Iterable
from typing import Any

from dstreams.engine.hashing import Partitioner
from dstreams.operators.event_time.times import Mark
from dstreams.operators.keyed.mapping import NO_WATERMARK, MapWithState
from dstreams.operators.keyed.spec import StateSpec
from dstreams.operators.keyed.timed_mapping import TimedMapWithState
from dstreams.operators.keyed.updating import UpdateStateByKey
from dstreams.operators.stateful import Stateful, Tables
from dstreams.operators.stateless import partitions_or_default
from dstreams.rdd import primitives
from dstreams.rdd.context import SparkContext
from dstreams.rdd.rdd import RDD
from dstreams.sites import calling_site
from dstreams.state.store import Rule
from dstreams.streaming.graph import StreamNode


def keyed_state(
    context: SparkContext,
    parent: StreamNode,
    kind: str,
    name: str | None,
    function: Callable[..., Any],
    rule: Callable[[], Rule],
    partitions: int | None = None,
    initial: RDD | Iterable[Any] | None = None,
) -> Stateful:
    """Applies `rule()` to each batch of pairs. A restart knows it by its kind and function."""
    partitioner = Partitioner(partitions_or_default(context, partitions))
    if initial is not None and not isinstance(initial, RDD):
        initial = context.parallelize(initial)

    def prepare(rdd: RDD) -> tuple[Rule, list[RDD]]:
        return rule(), [primitives.partitioned(rdd, partitioner)]

    return Stateful([parent], kind, name, Tables(partitioner, initial), prepare, [function])


def update_state_by_key(
    context: SparkContext,
    parent: StreamNode,
    function: Callable[[list[Any], Any], Any],
    partitions: int | None,
    initial: RDD | Iterable[Any] | None,
    name: str | None,
) -> StreamNode:
    rule = UpdateStateByKey(primitives.checked_function(function), calling_site())
    return keyed_state(
        context, parent, "updateStateByKey", name, function, lambda: rule, partitions, initial
    ).contents()


def map_with_state(
    context: SparkContext,
    parent: StreamNode,
    spec: StateSpec,
    name: str | None,
    mark: Callable[[], Mark] | None = None,
) -> Stateful:
    """With a `mark`, the parent makes (key, (time, value))."""
    if not isinstance(spec, StateSpec):
        raise TypeError("mapWithState needs a spec: mapWithState(StateSpec.function(f)).")
    if spec.event_timeout and not mark:
        raise TypeError(NO_WATERMARK)
    function, on_timer = spec.record_function, spec.timer_function
    basics = function, spec.batch_timeout, calling_site()
    event_timeout = spec.event_timeout and 1000 * spec.event_timeout

    def rule() -> Rule:
        if mark or on_timer:
            return TimedMapWithState(*basics, on_timer, event_timeout, mark() if mark else None)
        return MapWithState(*basics)

    state = keyed_state(
        context, parent, "mapWithState", name, function, rule, spec.partitions, spec.initial
    )
    state.has_timeouts = spec.batch_timeout is not None or on_timer is not None
    return state
