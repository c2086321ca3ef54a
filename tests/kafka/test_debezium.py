"""Change events, in the shapes that Debezium documents."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from confluent_kafka import Message
from support.databases import Database
from support.delta import delta_rows
from support.streams import Job
from test_docs import programs

from dstreams import sinks
from dstreams.connectors.kafka.frames import FrameRows
from dstreams.connectors.kafka.ranges import Range
from dstreams.errors import SchemaError

USERS = {"id": int, "name": str}
MONEY = pl.Decimal(38, 2)
DECIMAL = {
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}


def event(op, before=None, after=None, fields=None):
    payload = {"before": before, "after": after, "source": {"lsn": 1}, "op": op}
    if fields is None:
        return json.dumps(payload)
    parts = [{"type": "struct", "fields": fields, "field": part} for part in ("before", "after")]
    return json.dumps({"schema": {"type": "struct", "fields": parts}, "payload": payload})


def rows(schema, *pairs, fields=None):
    messages = [Message(key=k and k.encode(), value=v and v.encode()) for k, v in pairs]
    return FrameRows("debezium", schema, fields, {})(messages, Range("t", 0, 0, 1)).data.rows()


def value_of(dtype, field, value):
    fields = field and [{**field, "field": "x"}]
    [(found, _)] = rows({"x": dtype}, (None, event("c", after={"x": value}, fields=fields)))
    return found


def timed(name):
    return {"type": "int64", "name": f"io.debezium.time.{name}"}


@pytest.mark.parametrize("fields", [None, [{"type": "int32", "field": "id"}]])
def test_a_table_is_copied(sc, kafka, topic, tmp_path, fields):
    def key(id):
        plain = {"id": id}
        return json.dumps({"schema": {"fields": fields}, "payload": plain} if fields else plain)

    ann, bob, eve = ({"id": id, "name": name} for id, name in enumerate(["ann", "bob", "eve"]))
    messages = [(key(row["id"]), event("r", None, row, fields)) for row in (ann, bob, eve)]
    messages += [
        (key(0), event("u", None, {**ann, "name": "anne"}, fields)),
        (key(1), event("d", bob, None, fields)),
        # Compaction has taken its delete.
        (key(2), None),
    ]
    kafka.send(topic, messages)
    db = Database.sqlite(tmp_path / "copy.db")
    with Job(sc) as job:
        changes = job.ssc.kafkaFrameStream(kafka.address, topic, "debezium", USERS)
        changes.saveTo(sinks.Sql(db.url, "t", key="id", schema=USERS, deleteWhen="deleted"))
        job.ssc.drain()
    assert db.rows() == [(0, "anne")]


def test_a_delete_is_the_row_before_and_a_tombstone_its_key():
    key, delete = '{"id": 1}', event("d", {"id": 1, "name": "ann"})
    found = rows(USERS, (key, delete), (None, None), (key, None), fields=["key"])
    assert found == [(1, "ann", True, key), (1, None, True, key)]
    assert rows(USERS, ('{"other": 1}', None), fields=["key", "topic", "headers"]) == []


@pytest.mark.parametrize(
    ("dtype", "field", "value", "expected"),
    [
        (date, None, -1, date(1969, 12, 31)),
        (datetime, timed("Timestamp"), 1500, datetime(1970, 1, 1, 0, 0, 1, 500_000)),
        (datetime, timed("MicroTimestamp"), -1, datetime(1969, 12, 31, 23, 59, 59, 999_999)),
        (datetime, None, "2020-01-01T02:00:00+02:00", datetime(2020, 1, 1)),
        (
            pl.Datetime("us", "Asia/Tokyo"),
            timed("NanoTimestamp"),
            0,
            datetime.fromtimestamp(0, UTC),
        ),
        (time, timed("MicroTime"), 61_000_001, time(0, 1, 1, 1)),
        (timedelta, timed("MicroDuration"), 5, timedelta(microseconds=5)),
        (int, timed("NanoTimestamp"), 7, 7),
        (MONEY, DECIMAL, "z8c=", Decimal("-123.45")),
        (MONEY, DECIMAL, "f" + "/" * 19, Decimal(f"{2**119 - 1}E-2")),
        (MONEY, None, {"scale": 1, "value": "MDk="}, Decimal("1234.5")),
        (MONEY, None, "12.30", Decimal("12.3")),
        (MONEY, None, 0.1, Decimal("0.1")),
        (MONEY, {"type": "string"}, "1234", Decimal(1234)),
        (float, DECIMAL, "MDk=", 123.45),
        (float, None, 0.1, 0.1),
        (bytes, None, "/w==", b"\xff"),
        (list[date], {"items": timed("Date")}, [0, None], [date(1970, 1, 1), None]),
    ],
)
def test_values_are_exact(dtype, field, value, expected):
    assert value_of(dtype, field, value) == expected


@pytest.mark.parametrize(
    ("dtype", "field", "value", "message"),
    [
        (datetime, None, 1500, "does not say its unit"),
        (datetime, timed("NanoTimestamp"), 1, "nanoseconds"),
        (datetime, None, "2020-01-01T00:00:00.000000001Z", "does not fit"),
        (datetime, timed("MicroTimestamp"), 9223372036825200000, "does not fit"),
        (date, timed("Timestamp"), 5, "does not fit"),
        (time, timed("MicroTime"), 86_400 * 10**6, "not within a day"),
        (MONEY, None, "1234", "may be base64"),
        (MONEY, None, "MDk=", "may be base64"),
        (MONEY, None, "0.001", "does not fit"),
        (str, DECIMAL, "MDk=", "does not fit"),
        (str, None, "__debezium_unavailable_value", "REPLICA IDENTITY FULL"),
    ],
)
def test_what_cannot_be_exact_is_refused(dtype, field, value, message):
    with pytest.raises(SchemaError, match=message):
        value_of(dtype, field, value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (event("t"), "truncated"),
        (event("d"), "the row as 'before'"),
        ('{"id": 1}', "format='json'"),
        ("oops", "not a Debezium event"),
        (event("c", after={"ID": 1}), "Spell them alike"),
    ],
)
def test_other_events_are_refused(value, message):
    with pytest.raises(SchemaError, match=message):
        rows(USERS, (None, value))


def test_the_example_copies_a_table_to_delta(kafka, tmp_path):
    [program], topic = programs("docs/delta.md"), "shop.public.users"
    (tmp_path / "job.py").write_text(program)
    kafka.new_topic(name=topic)
    ann, bob = {"id": 1, "name": "ann"}, {"id": 2, "name": "bob"}
    for events in [event("c", None, ann), event("c", None, bob)], [event("d", ann)]:
        kafka.send(topic, events)
        command = [sys.executable, "-m", "dstreams", "run", "--drain", "job.py", kafka.address]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    assert delta_rows(tmp_path / "users") == [(2, "bob")]
