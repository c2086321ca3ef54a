"""Scripts written for Spark 2's pyspark.streaming.kafka."""

import pytest
from support.kafka_broker import PASSWORD, USER
from support.scripts import printed_by, run_script
from support.streams import Job

from dstreams.compat.kafka import KafkaUtils, TopicAndPartition
from dstreams.connectors.kafka.ranges import OffsetRange
from dstreams.errors import InputError


def test_a_direct_stream_with_offset_ranges(kafka, tmp_path):
    topic = kafka.new_topic(2)
    kafka.send(topic, ["a b", "b", "b c"], partition=1)
    source = f"""
        from pyspark import SparkContext
        from pyspark.streaming import StreamingContext
        from pyspark.streaming.kafka import *

        ssc = StreamingContext(SparkContext("local[2]"), 2)
        params = {{
            "metadata.broker.list": {kafka.address!r},
            "auto.offset.reset": "smallest",
            "zookeeper.connection.timeout.ms": "1000",
        }}
        stream = KafkaUtils.createDirectStream(ssc, [{topic!r}], params)

        def show_ranges(rdd):
            print([(o.partition, o.fromOffset, o.untilOffset) for o in rdd.offsetRanges()])
            return rdd

        words = stream.transform(show_ranges).map(lambda x: x[1]).flatMap(lambda l: l.split(" "))
        words.countByValue().foreachRDD(lambda rdd: print(sorted(rdd.collect())))
        ssc.start()
        ssc.awaitTermination()
    """
    rate = "spark.streaming.kafka.maxRatePerPartition=1"
    assert printed_by(tmp_path, source, "--drain", "--conf", rate) == [
        "[(0, 0, 0), (1, 0, 2)]",
        "[('a', 1), ('b', 2)]",
        "[(0, 0, 0), (1, 2, 3)]",
        "[('b', 1), ('c', 1)]",
    ]


def test_a_direct_stream_starts_at_the_end_and_has_ranges_when_idle(inline, kafka, topic):
    kafka.send(topic, ["old"])
    with Job(inline) as job:
        stream = KafkaUtils.createDirectStream(
            job.ssc, [topic], {"bootstrap.servers": kafka.address}
        )
        seen, ranges = job.watch(stream), []
        stream.foreachRDD(lambda rdd: ranges.extend(rdd.offsetRanges()))
        job.run(1)
        kafka.send(topic, [("k", "new")])
        job.clock.advance(1)
    assert seen == {1: [], 2: [("k", "new")]}
    assert ranges == [OffsetRange(topic, 0, 1, 1), OffsetRange(topic, 0, 1, 2)]


def test_from_offsets_and_a_message_handler(sc, kafka, topic):
    kafka.send(topic, [("a", "1"), (b"\xff", "2"), ("c", None)])
    with Job(sc) as job:
        stream = KafkaUtils.createDirectStream(
            job.ssc,
            [topic],
            {"metadata.broker.list": kafka.address},
            {TopicAndPartition(topic, 0): 1},
            valueDecoder=lambda raw: "nothing" if raw is None else int(raw),
            messageHandler=lambda m: (m.topic, m.partition, m.offset, m.message),
        )
        seen = job.watch(stream)
        job.run(1)
    assert seen == {1: [(topic, 0, 1, 2), (topic, 0, 2, "nothing")]}


def test_from_offsets_pick_the_partitions(inline, kafka, caplog):
    topic = kafka.new_topic(2)
    params, offsets = {"metadata.broker.list": kafka.address}, {TopicAndPartition(topic, 1): 0}
    with Job(inline) as job:
        seen = job.watch(KafkaUtils.createDirectStream(job.ssc, [topic], params, offsets))
        job.ssc.start()
        for partition in (0, 1):
            kafka.send(topic, [str(partition)], partition=partition)
        job.clock.advance(1)
    assert seen == {1: [(None, "1")]}
    assert f"are not read: [('{topic}', 0)]" in caplog.text


def test_streams_of_one_group_give_each_message_once(inline, kafka, topic):
    kafka.send(topic, "a")
    params = {"metadata.broker.list": kafka.address, "auto.offset.reset": "smallest"}
    with Job(inline) as job:
        groups = [f"{topic}-{name}" for name in "aaab"]
        streams = [KafkaUtils.createStream(job.ssc, "", g, {topic: 2}, params) for g in groups]
        seen = job.watch(job.ssc.union(*streams))
        job.run(1)
    assert seen == {1: [(None, "a")] * 2}


def test_an_rdd_of_ranges_with_a_login_in_the_java_style(sc, kafka, topic):
    kafka.send(topic, [b"a", b"\xff", None, b"d"])
    params = {
        **{name: value for name, value in kafka.secure.items() if not name.startswith("sasl.")},
        "bootstrap.servers": kafka.secure_address,
        "sasl.mechanism": "PLAIN",
        "sasl.jaas.config": f'a.PlainLoginModule required username="{USER}" password="{PASSWORD}";',
    }
    ranges = [OffsetRange(topic, 0, 1, 3), OffsetRange(topic, 0, 0, 1)]
    rdd = KafkaUtils.createRDD(sc, params, ranges, valueDecoder=lambda raw: raw)
    assert rdd.glom().collect() == [[(None, b"\xff"), (None, None)], [(None, b"a")]]
    assert rdd.offsetRanges() == ranges
    with pytest.raises(AttributeError, match="before any other operator"):
        rdd.map(str).offsetRanges()
    [whole] = KafkaUtils.createRDD(sc, params, ranges[1:], messageHandler=lambda m: m).collect()
    assert (whole.key, whole.message) == (None, "a")
    with pytest.raises(InputError, match="offsets from 0 until 4, so it cannot be read from 2"):
        KafkaUtils.createRDD(sc, params, [OffsetRange(topic, 0, 2, 5)])


def test_create_stream_takes_its_brokers_from_conf_and_follows_its_group(kafka, topic, tmp_path):
    source = f"""
        from pyspark import SparkContext
        from pyspark.streaming import StreamingContext
        from pyspark.streaming.kafka import KafkaUtils

        ssc = StreamingContext(SparkContext("local[1]"), 1)
        stream = KafkaUtils.createStream(ssc, "unused:2181", {topic!r}, {{{topic!r}: 1}})
        stream.foreachRDD(lambda rdd: print(rdd.collect()))
        ssc.start()
        ssc.awaitTermination()
    """
    complaint = run_script(tmp_path, source, "--drain").stderr
    assert "cannot ask ZooKeeper" in complaint
    assert "--conf dstreams.kafka.brokers=HOST:PORT" in complaint
    settings = [f"brokers={kafka.address}", "config.auto.offset.reset=smallest"]
    options = ["--drain", *(f"--conf=dstreams.kafka.{setting}" for setting in settings)]
    for value in "ab":
        kafka.send(topic, value)
        assert printed_by(tmp_path, source, *options) == [f"[(None, {value!r})]"]
