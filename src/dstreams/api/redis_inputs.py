"""The methods of StreamingContext that read Redis Streams."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from dstreams.api.dstream import DStream
from dstreams.connectors.redis.reading import as_frame, as_records, check_columns
from dstreams.connectors.redis.source import RedisStreams
from dstreams.streaming.graph import Graph, Input

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.api.frame_stream import FrameStream


class RedisInputs:
    _graph: Graph

    def redisStream(
        self,
        url: str,
        streams: str | Iterable[str],
        *,
        valueDecoder: Callable[[bytes], Any] = bytes.decode,
        start: str = "earliest",
        skipLost: bool = False,
        name: str | None = None,
    ) -> DStream:
        """The entries of some streams, each with its `stream`, `id` and `fields`.

        A first launch begins at the "earliest" or after the "latest" entry. Entries that are
        removed before they are read stop the job, unless `skipLost`.
        """
        source = RedisStreams(url, streams, start, skipLost, partial(as_records, valueDecoder))
        return cast("StreamingContext", self).stream(source, name=name)

    def redisFrameStream(
        self,
        url: str,
        streams: str | Iterable[str],
        schema: Any,
        *,
        start: str = "earliest",
        skipLost: bool = False,
        name: str | None = None,
    ) -> "FrameStream":
        """Like `redisStream`, as Polars frames. The schema names fields, `_id` or `_stream`."""
        from dstreams.api.frame_stream import frames_of_input
        from dstreams.frames.schema import as_schema

        columns = as_schema(schema)
        check_columns(columns)
        source = RedisStreams(url, streams, start, skipLost, partial(as_frame, columns))
        frames = Input(self._graph, source, name)
        return frames_of_input(cast("StreamingContext", self), frames, columns)
