"""Says where a stream has lost its event time."""

from weakref import WeakSet

from dstreams.streaming.graph import StreamNode

# The nodes of the streams that have event time.
timed_nodes: WeakSet[StreamNode] = WeakSet()


def needs_event_time(what: str, node: StreamNode) -> TypeError:
    for step in reversed(node.graph.leading_to([node])):
        if step not in timed_nodes and any(parent in timed_nodes for parent in step.parents):
            return TypeError(
                f"{what} needs event time, which this stream lost in {step.site}. "
                "Call withWatermark() after that step."
            )
    return TypeError(f"{what} needs event time. Call withWatermark() before it.")
