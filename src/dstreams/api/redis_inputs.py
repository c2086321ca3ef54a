"""The methods of StreamingContext that read Redis Streams."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, cast

from dstreams.api.dstream import DStream
from dstreams.streaming.graph import Input

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.api.frame_stream import FrameStream


class RedisInputs:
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
        from dstreams.connectors.redis.source import redis_records

        source = redis_records(url, streams, valueDecoder, start, skipLost)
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
        from dstreams.connectors.redis.source import redis_frames

        source, columns = redis_frames(url, streams, schema, start, skipLost)
        ssc = cast("StreamingContext", self)
        return frames_of_input(ssc, Input(ssc.graph, source, name), columns)
