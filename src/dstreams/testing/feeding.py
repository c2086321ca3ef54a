"""Stands in for a job's sources. What a test feeds takes the form that the real one would give."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import msgspec

from dstreams.connectors.files.format import Lines
from dstreams.connectors.files.source import FileSource
from dstreams.connectors.kafka.record import KafkaRecord
from dstreams.connectors.redis.source import RedisStreams
from dstreams.connectors.sockets.source import SocketSource
from dstreams.rdd.rdd import RDD
from dstreams.storage.pickles import dumps, loads
from dstreams.streaming.source import Amount, Source, SourceContext
from dstreams.testing.ends import Which
from dstreams.testing.recording import is_frame


class FedSource(Source):
    """Each batch takes all that has been fed since the last. The log outlives a restart."""

    is_simulated = True

    def __init__(self, real: Source, log: list[Any]) -> None:
        self.description = real.description
        self.keeps_position_if_changed = real.keeps_position_if_changed
        self._form = _form_of(real)
        self._log = log

    def feed(self, records: Any, to: Which) -> None:
        self._log += copy.deepcopy(self._form.accept(records, to))

    def start(self, surroundings: SourceContext, position: int | None) -> None:
        self._surroundings = surroundings
        self._next = position or 0

    def plan(self, limit: Amount) -> Sequence[int] | None:
        count = min(len(self._log) - self._next, limit.records or len(self._log))
        return self.replay([self._next, self._next + count]) if count > 0 else None

    def replay(self, plan: Sequence[int]) -> Sequence[int]:
        self._next = plan[1]
        return plan

    def read(self, plan: Sequence[int] | None) -> RDD:
        start, end = plan or (0, 0)
        return self._form.read(self._surroundings, start, self._log[start:end])

    def position(self) -> int:
        return self._next

    def measure(self, plan: Sequence[int]) -> Amount:
        return Amount(0, plan[1] - plan[0])

    def lagging(self) -> list[str]:
        return [""] if self._next < len(self._log) else []


class _Records:
    """Any records, as they are."""

    def accept(self, records: Any, to: Which) -> list[Any]:
        if is_frame(records):
            return list(records.to_dicts())
        if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
            raise TypeError(f"Feed a list of records, such as [{records!r:.100}].")
        return list(records)

    def read(self, surroundings: SourceContext, start: int, records: list[Any]) -> RDD:
        return surroundings.context.parallelize(records)


class _Lines(_Records):
    def accept(self, records: Any, to: Which) -> list[Any]:
        lines = [records] if isinstance(records, str) else super().accept(records, to)
        for line in lines:
            if not isinstance(line, str):
                raise TypeError(f"This input gives lines of text. Feed it str, not {line!r:.100}.")
        text = (line.replace("\r\n", "\n").replace("\r", "\n") for line in lines)
        return [line for block in text for line in block.removesuffix("\n").split("\n")]


class _Converted(_Records):
    """`convert(start, records)` runs in the task, as the real source's decoding does."""

    def __init__(self, convert: Callable[[int, list[Any]], list[Any]]) -> None:
        self._convert = convert

    def read(self, surroundings: SourceContext, start: int, records: list[Any]) -> RDD:
        pieces = [dumps(records)] if records else []
        return surroundings.rdd(partial(_read_piece, self._convert, start), pieces)


def _read_piece(convert: Callable[..., list[Any]], start: int, piece: bytes) -> list[list[Any]]:
    return [convert(start, loads(piece))]


class _Entries(_Converted):
    def __init__(self, real: RedisStreams) -> None:
        super().__init__(partial(_as_entries, real._convert))
        self._streams = real._streams

    def accept(self, records: Any, to: Which) -> list[Any]:
        stream, rows = _named_or_first(self._streams, to), super().accept(records, to)
        if not all(isinstance(row, Mapping) for row in rows):
            raise TypeError("An entry of a Redis stream has fields. Feed it dicts.")
        return [(stream, {n.encode(): _as_bytes(v) for n, v in row.items()}) for row in rows]


class _Messages(_Records):
    """Kafka's messages pass through the real reader, with its decoders and dead letters."""

    def __init__(self, real: Any) -> None:
        self._reader, self._topics = real._reader, real._topics

    def accept(self, records: Any, to: Which) -> list[Any]:
        topic = _named_or_first(self._topics, to)
        return [self._as_message(record, topic) for record in super().accept(records, to)]

    def _as_message(self, record: Any, topic: str) -> KafkaRecord:
        if not isinstance(record, KafkaRecord):
            is_pair = type(record) is tuple and len(record) == 2
            record = KafkaRecord(*record) if is_pair else KafkaRecord(None, record)
        key, value = _as_bytes(record.key), _as_bytes(record.value)
        message: KafkaRecord = record._replace(key=key, value=value, topic=record.topic or topic)
        return message

    def read(self, surroundings: SourceContext, start: int, records: list[Any]) -> RDD:
        from dstreams.connectors.kafka.ranges import Range

        ranges: list[Range] = []
        for offset, record in enumerate(records, start):
            place = record.topic, record.partition or 0
            first = ranges.pop().start if ranges and ranges[-1][:2] == place else offset
            ranges.append(Range(*place, first, offset + 1))
        reader = copy.copy(self._reader)
        reader.fetcher = _Fetcher(start, records)
        rdd: RDD = reader.rdd(surroundings.context, ranges)
        return rdd


class _Fetcher:
    def __init__(self, start: int, records: list[KafkaRecord]) -> None:
        self._records = dict(enumerate(records, start))

    def messages(self, wanted: Any, skips_lost: bool) -> list[list[Any]]:
        return [[self._message(offset) for offset in range(wanted.start, wanted.end)]]

    def _message(self, offset: int) -> Any:
        from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

        key, value, headers, time, topic, partition, _ = self._records[offset]
        fields: dict[str, Any] = {
            "topic": topic,
            "partition": partition or 0,
            "offset": offset,
            "key": key,
            "value": value,
            "headers": list(headers) or None,
            "timestamp": (TIMESTAMP_CREATE_TIME, -1 if time is None else time),
        }
        return Message(**fields)


def _as_bytes(value: Any) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)


def _as_frames(schema: Any, start: int, rows: list[Any]) -> list[Any]:
    from dstreams.frames.schema import frame_from_rows

    return [frame_from_rows(rows, schema)]


def _as_entries(convert: Callable[..., Any], start: int, rows: list[Any]) -> list[Any]:
    records = []
    for stream, run in groupby(enumerate(rows, start + 1), lambda numbered: numbered[1][0]):
        records += convert(stream, [(b"%d-0" % number, fields) for number, (_, fields) in run])
    return records


def _named_or_first(names: Sequence[str], to: Which) -> str:
    return next((name for name in names if name == to), names[0])


def _form_of(real: Source) -> _Records:
    if isinstance(real, FileSource) and (schema := getattr(real._format, "schema", None)):
        return _Converted(partial(_as_frames, schema))
    if isinstance(real, SocketSource) or isinstance(getattr(real, "_format", None), Lines):
        return _Lines()
    if isinstance(real, RedisStreams):
        return _Entries(real)
    # By name, since importing the class needs the Kafka client.
    is_kafka = type(real).__module__.startswith("dstreams.sources.kafka")
    return _Messages(real) if is_kafka else _Records()
