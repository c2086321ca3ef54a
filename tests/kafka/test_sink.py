"""Writing to a real broker in transactions."""

from collections import namedtuple
from itertools import chain
from random import randbytes

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.streams import Job

from dstreams import KafkaRecord, sinks
from dstreams.connectors.kafka import writers
from dstreams.connectors.kafka.payloads import as_list, encoded
from dstreams.errors import HistoryError, OutageError, SchemaError, ServiceError
from dstreams.sinks import Delivery

Hit = namedtuple("Hit", "ip n")
HALF_IN_JSON = rb'{"a": "\ud83d"}'
TEXTS = st.text("aé%\n\r\0", max_size=3)


def save(sc, sink, *batches, partitions=1):
    with Job(sc) as job:
        job.queue(batches, partitions).saveTo(sink)
        job.run(len(batches))


def staged(sc, sink, records):
    return sc.parallelize(list(sink.stage(None, iter(records))), 1)


@pytest.mark.parametrize(
    ("options", "records", "expected"),
    [
        ({}, [("a", "é"), ("b", "x\ny")], [(b"a", "é".encode()), (b"b", b"x\ny")]),
        ({}, [(1, 2**70), (2, -1)], [(b"1", b"%d" % 2**70), (b"2", b"-1")]),
        ({}, [(None, b"\xff"), (b"k", None)], [(None, b"\xff"), (b"k", None)]),
        ({}, [("\ud83d", "a\ude00")], [("\ufffd".encode(), "a\ufffd".encode())]),
        ({}, [{"a": "\ud83d"}, "\ud83d\ude00"], [(None, HALF_IN_JSON), (None, "😀".encode())]),
        ({}, ["ab", ""], [(None, b"ab"), (None, b"")]),
        (
            {},
            [{"a": "\n"}, ("k", True), [1, 2], (1, 2, 3), Hit("x", 1), bytearray(b"z"), None],
            [
                (None, b'{"a":"\\n"}'),
                (b"k", b"true"),
                (None, b"[1,2]"),
                (None, b"[1,2,3]"),
                (None, b'{"ip":"x","n":1}'),
                (None, b"z"),
                (None, None),
            ],
        ),
        (
            {"key": "ip"},
            [Hit("x", 1), {"ip": 2}],
            [(b"x", b'{"ip":"x","n":1}'), (b"2", b'{"ip":2}')],
        ),
        ({"key": "ip", "columns": ["ip", "n"]}, [("x", 1)], [(b"x", b'{"ip":"x","n":1}')]),
        ({"key": "ip", "columns": ["n"]}, [Hit("x", 1)], [(b"x", b'{"n":1}')]),
        ({"value": "ip"}, [Hit("x", 1)], [(None, b"x")]),
    ],
)
def test_records_as_messages(inline, kafka, topic, options, records, expected):
    save(inline, sinks.Kafka(kafka.address, topic, **options), records)
    assert kafka.pairs(topic) == expected


@given(
    st.one_of(
        st.lists(kind, min_size=1)
        for kind in (TEXTS, TEXTS.map(str.encode), st.integers(), TEXTS | st.integers() | st.none())
    )
)
def test_a_column_is_encoded_as_each_value_would_be(values):
    plain = [v if isinstance(v, bytes | None) else str(v).encode() for v in values]
    assert as_list(encoded(values)) == plain


def test_a_record_keeps_its_headers_and_timestamp(inline, kafka, topic):
    records = [KafkaRecord("k", "v", (("h", b"1"), ("h", None)), 1234), KafkaRecord(1, 2, {"n": 3})]
    save(inline, sinks.Kafka(kafka.address, topic), [*records, ("bare", "pair")])
    first, second, third = kafka.messages(topic)
    assert (first.headers(), first.timestamp()[1]) == ([("h", b"1"), ("h", None)], 1234)
    assert (second.headers(), third.headers()) == ([("n", b"3")], None)
    assert second.timestamp()[1] > 1e12


def test_keys_are_placed_as_by_the_java_client(inline, kafka):
    topic, keys = kafka.new_topic(7), ["", "é", *(f"key-{n}" * n for n in range(1, 30))]
    save(inline, sinks.Kafka(kafka.address, topic), [(key, "") for key in keys])
    # From Utils.toPositive(Utils.murmur2(key)) % 7 in Java's client.
    places = "2456030051422411331440630103540"
    placed = {message.key().decode(): message.partition() for message in kafka.messages(topic)}
    assert placed == dict(zip(keys, map(int, places), strict=True))


def test_writers_are_few_and_keep_their_producers(sc, kafka, topic):
    batches = [[f"{batch}.{n}" for n in range(40)] for batch in range(3)]
    save(sc, sinks.Kafka(kafka.address, topic), *batches, [], partitions=20)
    assert sorted(value.decode() for _, value in kafka.pairs(topic)) == sorted(chain(*batches))
    # Each transaction ends in a marker, and an aborted attempt would leave more.
    assert kafka.end_offset(topic) == 120 + 3 * 8


def test_empty_batches_write_nothing_and_connect_to_nothing(inline, kafka):
    save(inline, sinks.Kafka(kafka.address, "never-created"), [], [])
    assert kafka.partitions("never-created") == 0


def test_a_full_queue_holds_the_sink_back(inline, kafka, topic):
    records = [KafkaRecord(None, n, {"n": n}) for n in range(300)]
    config = {"queue.buffering.max.messages": 7}
    save(inline, sinks.Kafka(kafka.address, topic, config=config), records)
    sent = [(message.value(), message.headers()[0][1]) for message in kafka.messages(topic)]
    assert sent == [(b"%d" % n, b"%d" % n) for n in range(300)]


@pytest.mark.parametrize("has_committed", [False, True])
def test_a_batch_in_several_transactions_goes_on_from_its_mark(
    inline, kafka, topic, monkeypatch, has_committed
):
    commit, marks = writers._Sender._commit, []

    def fail_once(writer, mark):
        marks.append(mark.batches)
        if has_committed or len(marks) != 2:
            commit(writer, mark)
        if len(marks) == 2:
            raise OutageError("The answer was lost.")

    monkeypatch.setattr(writers, "_TRANSACTION_SECONDS", 0)
    monkeypatch.setattr(writers._Sender, "_commit", fail_once)
    save(inline, sinks.Kafka(kafka.address, topic), range(1000))
    assert marks == ([1, 2, 3] if has_committed else [1, 2, 2, 3])
    assert kafka.pairs(topic) == [(None, b"%d" % n) for n in range(1000)]


def test_a_fenced_producer_is_replaced_and_a_repeat_adds_nothing(inline, kafka, topic):
    sink = sinks.Kafka(kafka.address, topic, config={"transactional.id": "ours"})
    sink.publish(Delivery("run", "sink", 1), staged(inline, sink, "a"))
    crashed = kafka.producer(transactional_id=f"ours-{topic}-run-sink-0")
    crashed.init_transactions(30)
    crashed.begin_transaction()
    crashed.produce(topic, "left open")
    crashed.flush(30)
    for _ in range(2):
        sink.publish(Delivery("run", "sink", 2), staged(inline, sink, "b"))
    with pytest.raises(HistoryError, match="the checkpoint is an old copy"):
        sink.publish(Delivery("run", "sink", 1), staged(inline, sink, "c"))
    assert kafka.pairs(topic) == [(None, b"a"), (None, b"b")]


def test_a_batch_that_is_older_than_the_marks_is_not_sent_blindly(inline, kafka, topic):
    sink = sinks.Kafka(kafka.address, topic, offsetsRetention=0.001)
    batch = staged(inline, sink, "a")
    with pytest.raises(HistoryError, match="may have forgotten"):
        sink.publish(Delivery("run", "sink", 1), batch)
    sinks.Kafka(kafka.address, topic).publish(Delivery("run", "sink", 1), batch)
    sink.publish(Delivery("run", "sink", 1), batch)
    assert kafka.pairs(topic) == [(None, b"a")]


@pytest.mark.parametrize(
    ("options", "record", "message"),
    [
        ({}, ("big", bytes(1_000_000)), "key b'big' has 1,000,003 bytes.*message.max.bytes"),
        ({}, object(), "JSON cannot hold"),
        ({}, KafkaRecord("k", "v", timestamp=0), "timestamp 0 cannot be sent"),
        ({}, KafkaRecord("k", "v", timestamp=1.5), "not whole milliseconds"),
        ({}, KafkaRecord("k", "v", ["h"]), r"not \(name, value\) pairs"),
        ({"key": "id"}, {"ip": 1}, r"needs the column 'id', and a record has \['ip'\]"),
        ({"key": "id"}, (1, 2), "Give it columns"),
    ],
)
def test_a_record_that_cannot_be_sent_stops_its_batch(inline, kafka, options, record, message):
    with pytest.raises((SchemaError, TypeError), match=message) as caught:
        save(inline, sinks.Kafka(kafka.address, "unused", **options), [record])
    assert "was not committed" in " ".join(caught.value.__notes__)


@pytest.mark.parametrize(
    "records",
    [[(b"k", b"v"), (None, b"a\nb")], [KafkaRecord(b"k", None, [("h", b"1")], 5)]],
)
def test_a_refused_batch_gives_a_dead_letter_for_each_message(records):
    sink = sinks.Kafka("127.0.0.1:1", "unused")
    assert list(chain(*map(sink.unstage, sink.stage(None, iter(records))))) == records


def test_the_largest_message_that_is_let_through_is_sent(inline, kafka, topic):
    save(inline, sinks.Kafka(kafka.address, topic), [bytes(1_000_000 - 36)])
    assert len(kafka.pairs(topic)) == 1


def test_a_message_of_20_megabytes_is_sent_and_read_once_the_limits_allow_it(
    inline, kafka, drained
):
    topic, value = kafka.new_topic(settings={"max.message.bytes": "30000000"}), randbytes(20 << 20)
    config = {"message.max.bytes": 30_000_000}
    save(inline, sinks.Kafka(kafka.address, topic, config=config), [value, b"next"])
    kafka.wait_for_transactions(topic)
    assert drained(topic, valueDecoder=bytes) == [value, b"next"]


def test_a_message_that_the_topic_refuses_stops_the_job_and_no_reader(inline, kafka):
    topic = kafka.new_topic(2, settings={"max.message.bytes": "1000"})
    sink = sinks.Kafka(kafka.address, topic, config={"compression.type": "none"})
    with pytest.raises(ServiceError, match="too large"):
        save(inline, sink, [*((n, n) for n in range(9)), ("big", bytes(2000))])
    assert kafka.pairs(topic) == []


def test_small_messages_fit_a_topic_with_a_small_limit(sc, kafka):
    topic = kafka.new_topic(settings={"max.message.bytes": "20000"})
    batches = [[randbytes(500) for _ in range(400)] for _ in range(2)]
    save(sc, sinks.Kafka(kafka.address, topic), *batches, partitions=2)
    assert sorted(value for _, value in kafka.pairs(topic)) == sorted(chain(*batches))


def test_a_batch_that_is_too_much_for_one_transaction_goes_on_from_its_middle(
    inline, kafka, topic, monkeypatch
):
    commit, marks = writers._Sender._commit, []

    def lose_the_second_answer(writer, mark):
        commit(writer, mark)
        marks.append(mark)
        if len(marks) == 2:
            raise OutageError("The answer was lost.")

    monkeypatch.setattr(writers, "_FIRST_BYTES", 1000)
    monkeypatch.setattr(writers._Sender, "_commit", lose_the_second_answer)
    values = [randbytes(400) for _ in range(30)]
    save(inline, sinks.Kafka(kafka.address, topic), values)
    assert marks[1].messages
    assert [value for _, value in kafka.pairs(topic)] == values


def test_a_missing_topic_is_named(inline, kafka):
    with pytest.raises(ServiceError, match=r"Topic absent cannot be written.*Create it"):
        save(inline, sinks.Kafka(kafka.address, "absent"), ["a"])
