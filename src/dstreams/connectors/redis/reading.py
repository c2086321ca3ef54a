"""Reads pages of a stream in a worker, as records or as frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dstreams.connectors.redis.client import RedisServer
from dstreams.connectors.redis.cursors import Page, report_loss
from dstreams.errors import InputError, SchemaError
from dstreams.pipeline.chunks import Frame

if TYPE_CHECKING:
    import polars as pl

# As the client gives them: an id and the fields.
Entries = list[tuple[bytes, dict[bytes, bytes]]]
Convert = Callable[[str, Entries], list[Any] | Frame]


class RedisEntry(NamedTuple):
    stream: str
    id: str
    fields: dict[str, Any]


def read_pages(
    server: RedisServer, skips_lost: bool, convert: Convert, pages: Sequence[Page]
) -> Iterator[Iterable[Any]]:
    for page in pages:
        with server.connection() as client:
            entries: Any = client.xrange(page.stream, f"({page.after}", page.last)
        if len(entries) < page.entries:
            report_loss(
                f"The stream {page.stream!r} has lost {page.entries - len(entries):,} of its "
                f"entries between {page.after} and {page.last} to a trim or a delete, before their "
                "batch was done.",
                skips_lost,
            )
        yield convert(page.stream, entries)


def as_records(decode: Callable[[bytes], Any], stream: str, entries: Entries) -> list[RedisEntry]:
    records = []
    for raw_id, fields in entries:
        entry_id = raw_id.decode()
        try:
            decoded = {name.decode(): decode(value) for name, value in fields.items()}
        except UnicodeDecodeError:
            raise InputError(
                f"The entry {entry_id} of the stream {stream!r} is not UTF-8. To get its values as "
                "they are, give the stream valueDecoder=bytes."
            ) from None
        records.append(RedisEntry(stream, entry_id, decoded))
    return records


def checked_schema(given: Any) -> "pl.Schema":
    import polars as pl

    from dstreams.connectors.files.formats.spellings import require_spellable
    from dstreams.frames.schema import as_schema

    schema = as_schema(given)
    spelled = {name: dtype for name, dtype in schema.items() if dtype != pl.Binary}
    require_spellable("Redis stream", pl.Schema(spelled), nested=False)
    return schema


def as_frame(schema: "pl.Schema", stream: str, entries: Entries) -> Frame:
    """Each column is the field of its name, but for `_id` and `_stream`."""
    import polars as pl

    from dstreams.connectors.files.formats.spellings import Spellings

    columns = []
    for name, dtype in schema.items():
        if name == "_id":
            values: list[Any] = [entry_id for entry_id, _ in entries]
        elif name == "_stream":
            values = [stream.encode()] * len(entries)
        else:
            field = name.encode()
            values = [fields.get(field) for _, fields in entries]
        raw = pl.Series(name, values, pl.Binary)
        try:
            columns.append(raw if dtype == pl.Binary else Spellings().parse(raw.cast(str), dtype))
        except (SchemaError, pl.exceptions.PolarsError) as error:
            if len(entries) > 1:  # The half that holds the culprit raises a better error.
                as_frame(schema, stream, entries[: len(entries) // 2])
                as_frame(schema, stream, entries[len(entries) // 2 :])
            why = error if isinstance(error, SchemaError) else f"{name!r} is not UTF-8."
            raise SchemaError(f"The entry {entries[0][0].decode()} of {stream!r}: {why}") from None
    return Frame(pl.DataFrame(columns))
