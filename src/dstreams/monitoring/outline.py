"""The DStream graph as plain data."""

from collections.abc import Sequence

from dstreams.monitoring.records import Stream, is_one_call
from dstreams.monitoring.words import duration, place_of, shown
from dstreams.operators.windows.panes import Window
from dstreams.streaming.graph import Input, StreamNode
from dstreams.streaming.saving import SinkOutput


def outline(templates: Sequence[StreamNode]) -> list[Stream]:
    """One call of the user's may make several templates in a row, which become one node."""
    streams: list[Stream] = []
    stream_of: dict[StreamNode, Stream] = {}
    for template in templates:
        parents = template.parents
        if len(parents) == 1 and is_one_call(parents[0].site, template.site):
            stream = stream_of[parents[0]]
        else:
            ids = sorted({stream_of[parent].id for parent in parents})
            site = template.site
            stream = Stream(len(streams), site.operator, place_of(site), "step", "", ids)
            streams.append(stream)
        stream_of[template] = stream
        if template.is_output:
            stream.role = "output"
        elif template.kind:
            stream.role = "source" if isinstance(template, Input) else "state"
        details = [stream.detail, template.name, _detail(template), "cached" * template.is_cached]
        stream.detail = shown(", ".join(map(str, filter(None, details))))
    return streams


def _detail(template: StreamNode) -> str:
    if isinstance(template, Input):
        return template.source.description
    if isinstance(template, SinkOutput):
        return template.description
    if isinstance(template, Window):
        return f"{duration(template.length / 1000)}, every {duration(template.slide / 1000)}"
    return ""
