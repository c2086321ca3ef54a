"""Topics as frames, read and written."""

import json
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from support.streams import Job

from dstreams import agg, sinks
from dstreams.errors import SchemaError


@pytest.fixture
def frame_of(inline, kafka, topic):
    def read(*arguments, **options):
        with Job(inline) as job:
            stream = job.ssc.kafkaFrameStream(kafka.address, topic, *arguments, **options)
            seen = job.watch_frames(stream)
            job.run(2)
        assert seen[2].schema == seen[1].schema
        assert seen[2].is_empty()
        return seen[1]

    return read


def test_text_has_every_field(kafka, topic, frame_of):
    kafka.send(topic, [("k", "é")], timestamp=1500, headers=[("h", b"\xff"), ("i", None)])
    kafka.send(topic, [None], timestamp=2000)
    headers = [{"key": "h", "value": b"\xff"}, {"key": "i", "value": None}]
    assert frame_of("text").rows() == [
        ("k", "é", headers, datetime.fromtimestamp(1.5, UTC), topic, 0, 0),
        (None, None, [], datetime.fromtimestamp(2, UTC), topic, 0, 1),
    ]


def test_bytes_need_the_binary_format(kafka, topic, frame_of):
    kafka.send(topic, [b"a", b"\xff"])
    assert frame_of("binary", fields=["value", "headers"]).rows() == [(b"a", []), (b"\xff", [])]
    with pytest.raises(SchemaError, match="The value is not UTF-8") as caught:
        frame_of("text")
    assert "offset 1 of" in " ".join(caught.value.__notes__)


def test_json_may_span_lines_and_a_tombstone_is_nulls(kafka, topic, frame_of):
    pretty = json.dumps({"n": 1, "day": "2020-02-29", "unused": []}, indent=2)
    kafka.send(topic, [("a", pretty), ("b", None), ("c", '{"n": 3}')])
    frame = frame_of("json", {"n": int, "day": date}, fields=["key"])
    assert frame.rows() == [(1, date(2020, 2, 29), "a"), (None, None, "b"), (3, None, "c")]


@pytest.mark.parametrize("bad", ["", '{"n": 1} {"n": 2}', '{"n": "1"}', "[1]", '{"N": 1}'])
def test_a_value_that_does_not_fit_is_named(kafka, topic, frame_of, bad):
    kafka.send(topic, ['{"n": 0}', '{"n": 0}', bad, '{"n": 0}'])
    with pytest.raises(SchemaError) as caught:
        frame_of("json", {"n": int})
    assert f"offset 2 of topic {topic}" in " ".join(caught.value.__notes__)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["json"], {}, "needs a schema"),
        (["xml"], {}, "Use one of: json, text, binary"),
        (["text", {"n": int}], {}, "takes no schema"),
        (["json", {"key": str}], {"fields": ["key"]}, "each column once"),
    ],
)
def test_mistakes_are_named(frame_of, arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        frame_of(*arguments, **options)


def test_a_frame_with_bytes_is_sent_as_base64_in_json(inline, kafka, topic):
    with Job(inline) as job:
        frames = job.queue([[(b"k", b"\xff")]]).toFrames({"key": bytes, "data": bytes})
        frames.saveTo(sinks.Kafka(kafka.address, topic, key="key", columns=["data"]))
        job.run(1)
    assert kafka.pairs(topic) == [(b"k", b'{"data":"/w=="}')]


@pytest.mark.parametrize("as_frames", [False, True])
def test_the_repeated_autumn_hour_stays_two_instants(inline, kafka, topic, frame_of, as_frames):
    zone = ZoneInfo("Europe/Berlin")
    times = [datetime(2025, 10, 26, 2, 30, tzinfo=zone, fold=fold) for fold in (0, 1)]
    with Job(inline) as job:
        rows = job.queue([[{"at": at} for at in times]], 1)
        stream = rows.toFrames({"at": pl.Datetime("us", zone.key)}) if as_frames else rows
        stream.saveTo(sinks.Kafka(kafka.address, topic, key="at"))
        job.run(1)
    instants = [at.astimezone(UTC) for at in times]
    assert [datetime.fromisoformat(json.loads(key)) for key, _ in kafka.pairs(topic)] == instants
    assert frame_of("json", {"at": pl.Datetime("us", "UTC")})["at"].to_list() == instants


def test_half_an_emoji_is_read(kafka, topic, frame_of):
    kafka.send(topic, [r'{"text": "cut \ud83d"}', '{"text": "whole"}'])
    assert frame_of("json", {"text": str})["text"].to_list() == ["cut \ufffd", "whole"]


def test_a_column_keeps_its_nanoseconds():
    sink = sinks.Kafka("127.0.0.1:1", "unused", value="at")
    frame = pl.DataFrame({"at": [1, None]}).cast(pl.Datetime("ns", "UTC"))
    [batch] = sink.stage(sinks.Delivery("run", "sink", 1), iter([frame]))
    values = [value for _, value in sink.unstage(batch)]
    assert values == [b'"1970-01-01T00:00:00.000000001+00:00"', None]


@pytest.mark.parametrize("value", [b"\xff", b"", b"[", b'{"n": 1e999}', b'{"n": %d}' % 2**64])
def test_a_bad_value_is_a_dead_letter_and_its_neighbours_arrive(inline, kafka, topic, value):
    dead = kafka.new_topic()
    kafka.send(topic, ['{"n": 1}', value, '{"n": 2}'])
    with Job(inline) as job:
        job.ssc.deadLetters(sinks.Kafka(kafka.address, dead))
        stream = job.ssc.kafkaFrameStream(kafka.address, topic, schema={"n": int})
        seen = job.watch_frames(stream)
        job.run(1)
    assert seen[1]["n"].to_list() == [1, 2]
    [(_, letter)] = kafka.pairs(dead)
    assert json.loads(letter)["origin"].startswith("offset 1 of")


def test_from_topic_to_topic_with_dead_letters(sc, kafka, topic):
    totals, bare, dead = kafka.new_topic(), kafka.new_topic(), kafka.new_topic()
    events = [json.dumps({"ad": "ab"[n % 2], "price": n}) for n in range(5)]
    kafka.send(topic, [*events[:2], "oops", *events[2:]])
    with Job(sc) as job:
        job.ssc.deadLetters(sinks.Kafka(kafka.address, dead))
        frames = job.ssc.kafkaFrameStream(kafka.address, topic, schema={"ad": str, "price": int})
        spend = frames.runningAggregate(by="ad", spend=agg.sum("price"))
        spend.saveTo(sinks.Kafka(kafka.address, totals, key="ad"))
        dear = frames.mapFrames(lambda frame: frame.filter(pl.col("price") > 2))
        dear.saveTo(sinks.Kafka(kafka.address, bare, key="ad", value="price"))
        job.ssc.drain()
    assert sorted(kafka.pairs(totals)) == [
        (b"a", b'{"ad":"a","spend":6}'),
        (b"b", b'{"ad":"b","spend":4}'),
    ]
    assert kafka.pairs(bare) == [(b"b", b"3"), (b"a", b"4")]
    [(_, letter)] = kafka.pairs(dead)
    assert json.loads(letter)["origin"] == f"offset 2 of topic {topic}, partition 0"
