"""A Kafka broker. Tests get one from the fixture `kafka`."""

import secrets
import subprocess
from contextlib import closing
from pathlib import Path

from confluent_kafka import Consumer, IsolationLevel, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from support.faults import wait_until
from support.maven import class_path
from support.servers import Server, free_ports, is_listening

USER, PASSWORD = "reader", "kafka-s3cret"
POM = Path(__file__).parents[1] / "kafka" / "pom.xml"
# Starts sooner, and takes less of the processor, than one that is tuned to run for long.
SMALL_JVM = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

_CLUSTER_ID = "ZHN0cmVhbXMtdGVzdGluZw"
_STORE_PASSWORD = "key-store"
_SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{control}
listeners=PLAIN://127.0.0.1:{plain},SECURE://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{control}
listener.security.protocol.map=PLAIN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAIN
log.dirs={folder}/data
auto.create.topics.enable=false

# One node, and few internal partitions.
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.backoff.ms=100
log.cleaner.dedupe.buffer.size=8388608
# After a kill, the broker may register again only once its old session has ended.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000

# Only what a test puts an ACL on is guarded.
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS

ssl.keystore.type=PKCS12
ssl.keystore.location={folder}/keys.p12
ssl.keystore.password={store_password}
sasl.enabled.mechanisms=PLAIN
listener.name.secure.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
"""


class KafkaBroker(Server):
    """`address` is in the clear. `secure_address` takes SASL over TLS, with `secure` as config."""

    def __init__(self, folder, java_options=SMALL_JVM, *extra_settings, joining=None):
        """With `joining`, which is the first broker and a node id, it is one more of a cluster."""
        java = ["java", *java_options, "-cp", class_path(POM)]
        self.data = folder / "data"
        self._port, secure, control = free_ports(3)
        self.address, self.secure_address = f"127.0.0.1:{self._port}", f"127.0.0.1:{secure}"
        self.secure = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": _make_certificate(folder),
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }
        self.config = {"bootstrap.servers": self.address, "log_level": 0, "retry.backoff.ms": 10}
        ports = {"plain": self._port, "secure": secure, "control": control}
        logins = {"user": USER, "password": PASSWORD, "store_password": _STORE_PASSWORD}
        self.voter = f"1@127.0.0.1:{control}"
        if joining:
            extra_settings += (
                "process.roles=broker",
                f"node.id={joining[1]}",
                f"controller.quorum.voters={joining[0].voter}",
                f"listeners=PLAIN://{self.address},SECURE://{self.secure_address}",
            )
        settings = folder / "server.properties"
        text = _SETTINGS.format(folder=folder, **ports, **logins)
        settings.write_text("\n".join([text, *extra_settings]))
        _run(*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", settings)
        super().__init__([*java, "kafka.Kafka", settings], folder / "log", self._answers)

    def ask(self, method, *arguments, **options):
        """Call a method of the admin client, and return the list of its results."""
        admin = AdminClient(self.config)
        return [f.result(30) for f in getattr(admin, method)(*arguments, **options).values()]

    def new_topic(self, partitions=1, name=None, settings=None):
        name = name or f"topic-{secrets.token_hex(4)}"
        self.ask("create_topics", [NewTopic(name, partitions, config=settings or {})])
        self.wait_for_partitions(name, partitions)
        return name

    def wait_for_partitions(self, topic, count):
        wait_until(lambda: self.partitions(topic) == count)

    def producer(self, **settings):
        """A keyword's underscores stand for dots."""
        return Producer(self.config | {k.replace("_", "."): v for k, v in settings.items()})

    def send(self, topic, values, **options):
        """Each is a value, or a pair of a key and a value."""
        producer, failures = self.producer(enable_idempotence=False, linger_ms=0), []
        for one in values:
            key, value = one if isinstance(one, tuple) else (None, one)
            producer.produce(
                topic, value, key, on_delivery=lambda error, _: failures.append(error), **options
            )
        assert producer.flush(30) == 0
        assert not any(failures)

    def messages(self, topic):
        """All that is committed, a partition after another."""
        settings = {"group.id": "tests", "enable.partition.eof": True, "fetch.wait.max.ms": 5}
        settings |= {"enable.auto.commit": False, "fetch.queue.backoff.ms": 5}
        partitions = range(self.partitions(topic))
        for partition in partitions:
            # A transaction's markers are written a moment after its commit returns.
            self.wait_for_transactions(topic, partition)
        # Made last: a consumer that has stood idle waits a second before it finds a leader.
        with closing(Consumer(self.config | settings)) as consumer:
            for partition in partitions:
                consumer.assign([TopicPartition(topic, partition, 0)])
                while not (message := consumer.poll(30)).error():
                    yield message
                assert message.error().name() == "_PARTITION_EOF"

    def pairs(self, topic):
        return [(message.key(), message.value()) for message in self.messages(topic)]

    def end_offset(self, topic, partition=0, level=IsolationLevel.READ_UNCOMMITTED):
        request = {TopicPartition(topic, partition): OffsetSpec.latest()}
        return self.ask("list_offsets", request, isolation_level=level)[0].offset

    def wait_for_transactions(self, topic, partition=0):
        last = self.end_offset(topic, partition)
        wait_until(lambda: self.end_offset(topic, partition, IsolationLevel.READ_COMMITTED) >= last)

    def partitions(self, topic):
        return len(AdminClient(self.config).list_topics(topic, 30).topics[topic].partitions)

    def has_leader(self, topic):
        listing = AdminClient(self.config).list_topics(topic, 30)
        return any(one.leader >= 0 for one in listing.topics[topic].partitions.values())

    def _answers(self):
        try:
            return (
                is_listening(self._port) and AdminClient(self.config).list_topics(timeout=1).brokers
            )
        except KafkaException:
            return False


def _make_certificate(folder):
    store = ["-keystore", folder / "keys.p12", "-storepass", _STORE_PASSWORD]
    subject = ["-dname", "CN=broker", "-ext", "SAN=ip:127.0.0.1"]
    _run("keytool", "-genkeypair", "-keyalg", "EC", *subject, *store)
    _run("keytool", "-exportcert", "-rfc", "-file", folder / "certificate.pem", *store)
    return str(folder / "certificate.pem")


def _run(*command):
    subprocess.run(command, check=True, capture_output=True)
