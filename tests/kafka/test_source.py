"""Reading ranges of offsets from a real broker."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions
from hypothesis import given
from hypothesis import strategies as st
from support.faults import wait_until
from support.streams import Job

from dstreams import KafkaRecord, SparkConf, SparkContext, sinks
from dstreams.connectors.kafka import fetching
from dstreams.connectors.kafka.fetching import Fetcher
from dstreams.connectors.kafka.ranges import Range
from dstreams.connectors.kafka.sizes import shares
from dstreams.errors import InputError, ServiceError


def numbers(start, end):
    return [str(number) for number in range(start, end)]


def transaction(producer, topic, values, ending="commit"):
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, value)
    producer.flush(30)
    if ending:
        getattr(producer, f"{ending}_transaction")(30)


@pytest.fixture
def writer(kafka, topic):
    producer = kafka.producer(transactional_id=topic)
    producer.init_transactions(30)
    return producer


def delete_below(kafka, topic, offset):
    kafka.ask("delete_records", [TopicPartition(topic, 0, offset)])


def grow(kafka, topic, partitions):
    kafka.ask("create_partitions", [NewPartitions(topic, partitions)])
    kafka.wait_for_partitions(topic, partitions)


def group_offsets(kafka, group):
    [found] = kafka.ask("list_consumer_group_offsets", [ConsumerGroupTopicPartitions(group)])
    return {place.partition: place.offset for place in found.topic_partitions}


def test_a_record_has_all_of_its_message(sc, kafka):
    topic = kafka.new_topic(2)
    kafka.send(topic, [("k", "é")], partition=1, timestamp=1234, headers=[("h", b"1"), ("h", None)])
    kafka.send(topic, ["", (None, None)], partition=0, timestamp=5)
    with Job(sc) as job:
        seen = job.watch(job.ssc.kafkaStream(kafka.address, topic).glom(), list)
        job.run(2)
    assert seen[1] == [
        [KafkaRecord(None, "", (), 5, topic, 0, 0), KafkaRecord(None, None, (), 5, topic, 0, 1)],
        [KafkaRecord("k", "é", (("h", b"1"), ("h", None)), 1234, topic, 1, 0)],
    ]
    assert seen[2] == [[], []]


def test_fields_pick_a_tuple_from_several_topics(kafka, drained):
    topics = sorted([kafka.new_topic(), kafka.new_topic()])
    for topic in topics:
        kafka.send(topic, [("k", "[1]")])
    records = drained(topics, fields=["topic", "value", "key"], valueDecoder=json.loads)
    assert records == [(topic, [1], "k") for topic in topics]


def test_aborted_records_and_a_closing_marker_are_passed_over(kafka, topic, writer, drained):
    transaction(writer, topic, "ab")
    transaction(writer, topic, "c", "abort")
    transaction(writer, topic, "d")
    kafka.wait_for_transactions(topic)
    assert drained(topic) == ["a", "b", "d"]
    transaction(writer, topic, "e", "abort")
    kafka.wait_for_transactions(topic)
    assert drained(topic) == []


def test_every_way_to_cut_a_log_with_holes_gives_each_record_once(kafka, topic, writer, inline):
    for values, ending in [("ab", "commit"), ("xy", "abort"), ("z", "abort"), ("c", "commit")]:
        transaction(writer, topic, values, ending)
    log = {message.offset(): message.value() for message in kafka.messages(topic)}
    assert list(log) == [0, 1, 8]
    fetcher = Fetcher({"bootstrap.servers": kafka.address})
    for start in range(10):
        for end in range(start, 11):
            chunks = fetcher.messages(Range(topic, 0, start, end), skips_lost=False)
            values = [message.value() for chunk in chunks for message in chunk]
            assert values == [value for offset, value in log.items() if start <= offset < end]


def test_an_open_transaction_holds_its_partition_back(kafka, topic, writer, drained):
    kafka.send(topic, "a")
    transaction(writer, topic, "b", ending=None)
    kafka.send(topic, "c")
    assert drained(topic) == ["a"]
    writer.commit_transaction(30)
    kafka.wait_for_transactions(topic)
    assert drained(topic) == ["b", "c"]


def test_a_compacted_topic_gives_what_is_left(kafka, drained):
    settings = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = kafka.new_topic(settings=settings)
    kafka.send(topic, [(f"k{n % 2}", str(n)) for n in range(100)], timestamp=1000)
    kafka.send(topic, [("last", "one")], timestamp=9000)
    wait_until(lambda: len(kafka.pairs(topic)) == 3)
    assert drained(topic) == ["98", "99", "one"]


def test_expired_offsets_are_an_error_and_skipped_only_on_request(kafka, topic, drained, caplog):
    kafka.send(topic, numbers(0, 10))
    assert drained(topic) == numbers(0, 10)
    kafka.send(topic, numbers(10, 60))
    delete_below(kafka, topic, 50)
    gap = f"Offsets 10 to 49 of topic {topic}, partition 0, were deleted"
    with pytest.raises(InputError, match=f"{gap}.*skipLost=True"):
        drained(topic)
    assert drained(topic, skipLost=True) == numbers(50, 60)
    assert gap in caplog.text
    assert drained(topic) == []


def test_offsets_that_expire_under_a_planned_batch(kafka, topic, drained):
    kafka.send(topic, numbers(0, 10))
    with pytest.raises(ZeroDivisionError):
        drained(topic, valueDecoder=lambda value: 1 / 0)
    delete_below(kafka, topic, 4)
    with pytest.raises(InputError, match="Offsets 0 to 3 of"):
        drained(topic)
    assert drained(topic, skipLost=True) == numbers(4, 10)


def test_a_topic_that_was_made_anew_is_noticed(kafka, topic, drained):
    kafka.send(topic, "ab")
    assert drained(topic) == ["a", "b"]
    kafka.ask("delete_topics", [topic])
    kafka.wait_for_partitions(topic, 0)
    kafka.send(kafka.new_topic(name=topic), "cde")
    with pytest.raises(InputError, match="deleted and created again"):
        drained(topic)
    assert drained(topic, skipLost=True) == ["c", "d", "e"]
    assert drained(topic) == []


def test_new_partitions_are_read_from_their_beginning(inline, kafka, tmp_path, drained):
    topic = kafka.new_topic(3)
    kafka.send(topic, ["before"])
    with Job(inline) as job:
        job.ssc.checkpoint(tmp_path / "checkpoint")
        seen = job.watch(job.ssc.kafkaStream(kafka.address, topic, fields="value", start="latest"))
        job.run(1)
        grow(kafka, topic, 4)
        kafka.send(topic, "ab", partition=3)
        job.clock.advance(2)
    assert seen == {1: [], 2: ["a", "b"], 3: []}
    grow(kafka, topic, 5)
    kafka.send(topic, "cd", partition=4)
    assert drained(topic, start="latest") == ["c", "d"]
    assert drained(topic, start="latest") == []


def test_a_topic_may_be_added_at_a_restart(kafka, topic, drained):
    other = kafka.new_topic()
    kafka.send(topic, "a")
    kafka.send(other, "b")
    assert drained(topic) == ["a"]
    assert drained([topic, other]) == ["b"]


def test_bytes_that_are_not_text_and_nulls(kafka, topic, drained):
    kafka.send(topic, [b"fine", b"\xff", None])
    with pytest.raises(UnicodeDecodeError) as caught:
        drained(topic)
    notes = " ".join(caught.value.__notes__)
    assert f"offset 1 of topic {topic}, partition 0" in notes
    assert "valueDecoder=bytes" in notes
    assert drained(topic, valueDecoder=lambda raw: [*raw]) == [[*b"fine"], [255], None]


def test_a_message_that_cannot_be_decoded_is_a_dead_letter(sc, kafka, topic, tmp_path):
    kafka.send(topic, ["1", "{", "0", "4", "}"])
    with Job(sc) as job:
        job.ssc.deadLetters(sinks.Files(tmp_path, "json"))
        values = job.ssc.kafkaStream(kafka.address, topic, fields="value", valueDecoder=json.loads)
        seen = job.watch(values.map(lambda n: 4 // n))
        job.run(1)
    assert seen == {1: [1, 4]}
    lines = [line for file in tmp_path.glob("batch*/*") for line in file.read_text().splitlines()]
    origins = sorted(json.loads(line)["origin"] for line in lines)
    assert origins == [f"offset {n} of topic {topic}, partition 0" for n in (1, 2, 4)]


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("earliest", "abc"),
        ("latest", ""),
        (datetime.fromtimestamp(2, UTC), "bc"),
        (datetime.fromtimestamp(9, UTC), ""),
        (2, "c"),
    ],
)
def test_where_reading_starts(kafka, topic, drained, start, expected):
    for second, value in enumerate("abc", 1):
        kafka.send(topic, value, timestamp=1000 * second)
    start = {(topic, 0): start} if start == 2 else start
    assert drained(topic, start=start) == list(expected)
    kafka.send(topic, "d")
    assert drained(topic, start=start) == ["d"]


def test_a_group_follows_the_commits_and_starts_a_new_job(inline, kafka, topic, drained):
    kafka.send(topic, "abc")
    with Job(inline) as job:
        stream = job.ssc.kafkaStream(kafka.address, topic, fields="value", group=topic)
        job.watch(stream.map(lambda value: value != "d" or 1 / 0))
        job.run(1)
        assert group_offsets(kafka, topic) == {0: 3}
        kafka.send(topic, "d")
        with pytest.raises(ZeroDivisionError):
            job.clock.advance(1)
    assert group_offsets(kafka, topic) == {0: 3}
    assert drained(topic, group=topic) == ["d"]
    assert group_offsets(kafka, topic) == {0: 4}


def batch_sizes(kafka, topic, setting=None):
    conf = SparkConf().setAll([setting] if setting else [])
    with SparkContext("inline", conf=conf) as sc, Job(sc) as job:
        sizes = []
        stream = job.ssc.kafkaStream(kafka.address, topic, fields="offset")
        stream.foreachRDD(lambda rdd: sizes.append(rdd.glom().map(len).collect()))
        job.ssc.drain()
    return sizes


def test_rate_limits(kafka):
    topic = kafka.new_topic(2)
    kafka.send(topic, numbers(0, 9), partition=0)
    kafka.send(topic, numbers(0, 3), partition=1)
    each = "spark.streaming.kafka.maxRatePerPartition", "4"
    assert batch_sizes(kafka, topic, each) == [[4, 3], [4, 0], [1, 0]]
    assert batch_sizes(kafka, topic, ("spark.streaming.receiver.maxRate", "4")) == [[3, 1]] * 3


def test_large_records_make_a_batch_of_fewer(kafka, topic):
    kafka.send(topic, [bytes(100_000)] * 200)
    sizes = [size for [size] in batch_sizes(kafka, topic)]
    assert sum(sizes) == 200
    assert sizes[0] == (4 << 20) // 100_032


@given(st.dictionaries(st.integers(), st.integers(1, 1000), min_size=1), st.integers(1, 5000))
def test_shares_fill_the_limit_and_never_pass_it(waiting, most):
    taken = shares(waiting, most)
    assert sum(taken.values()) == min(most, sum(waiting.values()))
    assert all(0 <= taken[place] <= count for place, count in waiting.items())


def test_a_drain_ends_at_what_existed(inline, kafka, topic):
    kafka.send(topic, "a")
    with Job(inline) as job:
        stream = job.ssc.kafkaStream(kafka.address, topic, fields="value")
        seen = job.watch(stream)
        stream.foreachRDD(lambda rdd: kafka.send(topic, "b"))
        job.ssc.drain()
    assert list(seen.values()) == [["a"]]


def test_a_kept_consumer_asks_for_each_further_topic_once(kafka, monkeypatch):
    class Noting(fetching.Consumer):
        def list_topics(self, topic, timeout):
            asked.append(topic)
            return super().list_topics(topic, timeout)

    monkeypatch.setattr(fetching, "Consumer", Noting)
    asked, topics = [], [kafka.new_topic(), kafka.new_topic()]
    fetcher = Fetcher({"bootstrap.servers": kafka.address, "client.id": topics[0]})
    for topic in topics * 2:
        kafka.send(topic, "a")
        assert len(list(fetcher.messages(Range(topic, 0, 0, 1), skips_lost=False))) == 1
    assert asked == topics[1:]


def test_a_consumer_is_kept_between_batches(inline, kafka, topic, monkeypatch):
    connect, connected = Fetcher.connect, []
    monkeypatch.setattr(Fetcher, "connect", lambda self: connected.append(1) or connect(self))
    with Job(inline) as job:
        firsts = []
        stream = job.ssc.kafkaStream(kafka.address, topic, fields="value")
        stream.foreachRDD(lambda rdd: firsts.append(rdd.first()))
        job.ssc.start()
        for batch in range(3):
            kafka.send(topic, numbers(batch * 5000, batch * 5000 + 5000))
            job.clock.advance(1)
    assert firsts == ["0", "5000", "10000"]
    assert connected == [1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"topics": "absent"}, InputError, "Kafka has no topic absent"),
        ({"topics": "a,b"}, ValueError, "not the name of a topic"),
        ({"topics": []}, ValueError, "list of topics is empty"),
        ({"brokers": "me:secret@127.0.0.1:1"}, ValueError, "needs its brokers as 'host:port"),
        ({"brokers": "kafka://127.0.0.1:1"}, ValueError, "needs its brokers as 'host:port"),
        ({"fields": ["body"]}, ValueError, "'body' is not a field"),
        ({"valueDecoder": "utf-8"}, TypeError, "Give a function of bytes"),
        ({"start": "oldest"}, ValueError, "cannot start at 'oldest'"),
        ({"start": {0: 5}}, ValueError, r"not \(topic, partition\): offset"),
        ({"start": {("other", 0): 5}}, ValueError, "not among the partitions"),
        ({"config": {"no.such": 1}}, ServiceError, 'No such configuration property: "no.such"'),
    ],
)
def test_mistakes_are_named(topic, drained, options, error, message):
    with pytest.raises(error, match=message):
        drained(**{"topics": topic, **options})


def test_a_start_beyond_the_end_is_an_error(topic, drained):
    with pytest.raises(InputError, match="ends at offset 0, and was to be read at 7"):
        drained(topic, start={(topic, 0): 7})


def test_the_client_is_not_loaded_until_it_is_needed_and_its_extra_is_named():
    script = """
import sys
from dstreams import SparkContext, StreamingContext, sinks
print("confluent_kafka" in sys.modules)
sys.modules["confluent_kafka"] = None
StreamingContext(SparkContext("inline"), 1).kafkaStream("127.0.0.1:1", "topic")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "False\n"
    assert "pip install 'dstreams[kafka]'" in done.stderr
