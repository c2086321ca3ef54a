"""The DStream graph as plain data."""

from collections.abc import Sequence

from dstreams.monitoring.records import Stream, is_one_call
from dstreams.monitoring.words import duration, place_of, shown
from dstreams.operators.windows.panes import Window
from dstreams.streaming.graph import Input, StreamNode
from dstreams.streaming.saving import SinkOutput


def outline(nodes: Sequence[StreamNode]) -> list[Stream]:
    """One call of the user's may make several nodes in a row, which are shown as one."""
    streams: list[Stream] = []
    stream_of: dict[StreamNode, Stream] = {}
    for node in nodes:
        parents = node.parents
        if len(parents) == 1 and is_one_call(parents[0].site, node.site):
            stream = stream_of[parents[0]]
        else:
            ids = sorted({stream_of[parent].id for parent in parents})
            site = node.site
            stream = Stream(len(streams), site.operator, place_of(site), "step", "", ids)
            streams.append(stream)
        stream_of[node] = stream
        if node.is_output:
            stream.role = "output"
        elif node.kind:
            stream.role = "source" if isinstance(node, Input) else "state"
        details = [stream.detail, node.name, _detail(node)]
        if node.is_cached:
            details.append("cached")
        stream.detail = shown(", ".join(map(str, filter(None, details))))
    return streams


def _detail(node: StreamNode) -> str:
    if isinstance(node, Input):
        return node.source.description
    if isinstance(node, SinkOutput):
        return node.description
    if isinstance(node, Window):
        return f"{duration(node.length / 1000)}, every {duration(node.slide / 1000)}"
    return ""
