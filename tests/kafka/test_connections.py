"""Logins, and a broker that goes away."""

import threading
import traceback
from functools import partial

import cloudpickle
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from support.faults import wait_until
from support.kafka_broker import PASSWORD
from support.scripts import run_script
from support.streams import Job

from dstreams import sinks
from dstreams.connectors.kafka.clients import KafkaService
from dstreams.connectors.kafka.settings import client_config
from dstreams.errors import ServiceError


def test_sasl_over_tls_leaves_the_password_nowhere(kafka, topic, tmp_path):
    out = kafka.new_topic()
    kafka.send(topic, [("k", "v")])
    source = f"""
        from dstreams import SparkContext, StreamingContext, sinks

        brokers, config = {kafka.secure_address!r}, {kafka.secure!r} | {{"debug": "conf,security"}}
        ssc = StreamingContext(SparkContext("local[1]"), 1)
        ssc.checkpoint("checkpoint")
        stream = ssc.kafkaStream(brokers, {topic!r}, group="secure", config=config)
        sink = sinks.Kafka(brokers, {out!r}, config=config)
        stream.saveTo(sink)
        stream.foreachRDD(lambda rdd: print(rdd, rdd.toDebugString(), stream, sink))
        ssc.drain()
    """
    done = run_script(tmp_path, source)
    assert done.returncode == 0, done.stderr
    assert kafka.pairs(out) == [(b"k", b"v")]
    stored = [file.read_bytes() for file in (tmp_path / "checkpoint").rglob("*") if file.is_file()]
    assert any(topic.encode() in data for data in stored)
    assert "sasl.password" in done.stderr
    for data in (*stored, done.stdout.encode(), done.stderr.encode()):
        assert PASSWORD.encode() not in data


@pytest.mark.parametrize("side", ["source", "sink"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sasl.password": PASSWORD + "!"}, "Invalid username or password"),
        ({"ssl.ca.location": "probe"}, "certificate verify failed"),
        ({"sasl.mechanism": "SCRAM-SHA-256"}, "Unsupported SASL mechanism"),
        ({"security.protocol": PASSWORD}, r'Invalid value "\*\*\*"'),
    ],
)
def test_a_refused_login_stops_the_job(inline, kafka, topic, capfd, side, change, message):
    address, config = kafka.secure_address, kafka.secure | change
    with Job(inline) as job:
        if side == "source":
            job.ssc.kafkaStream(address, topic, config=config).pprint()
        else:
            job.queue([["a"]]).saveTo(sinks.Kafka(address, topic, config=config))
        with pytest.raises(ServiceError, match=message) as caught:
            job.run(1)
    assert PASSWORD not in "".join([*traceback.format_exception(caught.value), *capfd.readouterr()])


def test_clients_are_pooled_by_which_callback_they_have():
    def key(config):
        return KafkaService(cloudpickle.loads(cloudpickle.dumps(config)))._key

    def login(user):
        return lambda _: user

    callbacks = [login("a"), login("b"), partial(print, "a"), partial(print, "b")]
    configs = [client_config("127.0.0.1:1", {"oauth_cb": one}, "test") for one in callbacks]
    assert len({key(config) for config in configs * 2}) == 4


def test_the_newer_group_protocol_may_be_set(kafka, topic, drained):
    kafka.send(topic, "a")
    assert drained(topic, group=topic, config={"group.protocol": "consumer"}) == ["a"]


def reserve(kafka, kind, name):
    """Let only another user use a topic or group."""
    rule = kind, name, ResourcePatternType.LITERAL, "User:other", "*"
    kafka.ask("create_acls", [AclBinding(*rule, AclOperation.ALL, AclPermissionType.ALLOW)])


def test_reading_needs_the_right_to_the_topic_and_to_no_group(kafka, topic, drained, caplog):
    secure = {"brokers": kafka.secure_address, "config": kafka.secure, "start": "earliest"}
    for group in ("dstreams", topic):
        reserve(kafka, ResourceType.GROUP, group)
    kafka.send(topic, ["a"] * 50_000)
    assert len(drained(topic, group=topic, **secure)) == 50_000
    [warning] = caplog.messages
    assert f"group {topic} cannot be committed" in warning
    reserve(kafka, ResourceType.TOPIC, topic)
    with pytest.raises(ServiceError, match="TOPIC_AUTHORIZATION_FAILED") as caught:
        drained(topic, **secure)
    assert topic in " ".join(caught.value.__notes__)


@pytest.mark.parametrize("kind", [ResourceType.TOPIC, ResourceType.GROUP])
def test_a_sink_without_a_right_stops_the_job(inline, kafka, topic, kind):
    reserve(kafka, kind, topic if kind == ResourceType.TOPIC else f"dstreams-{topic}-run-sink-0")
    sink = sinks.Kafka(kafka.secure_address, topic, config=kafka.secure)
    batch = inline.parallelize(list(sink.stage(None, iter("a"))), 1)
    with pytest.raises(ServiceError, match=r"(?i)authorization.failed"):
        sink.publish(sinks.Delivery("run", "sink", 1), batch)


def test_a_job_waits_for_the_broker_and_loses_nothing(sc, kafka, topic, caplog):
    out = kafka.new_topic()
    repair = threading.Thread(target=lambda: wait_until(lambda: caplog.text) and kafka.start())

    def crash_once_planned(rdd):
        if job.number == 2:
            kafka.kill()
            repair.start()

    with Job(sc) as job:
        stream = job.ssc.kafkaStream(kafka.address, topic, fields="value", group=topic)
        stream.foreachRDD(crash_once_planned)
        stream.saveTo(sinks.Kafka(kafka.address, out))
        job.ssc.start()
        for values in ("ab", "cd", "ef"):
            kafka.send(topic, values)
            job.clock.advance(1)
    repair.join()
    assert b"".join(value for _, value in kafka.pairs(out)) == b"abcdef"
    assert caplog.messages[0].startswith(f"Kafka at {kafka.address} is not available")
    assert caplog.messages[-1].startswith("The job goes on")
