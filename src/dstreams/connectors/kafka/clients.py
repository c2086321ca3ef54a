"""Makes Kafka clients, and tells an outage from a refusal."""

import contextlib
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from dstreams.connectors.kafka.settings import Config
from dstreams.connectors.service import Service, close_named
from dstreams.errors import OutageError, ServiceError
from dstreams.redaction import passwords_in_settings

C = TypeVar("C")
T = TypeVar("T")

# Messages that have not moved by then are an outage.
PATIENCE_SECONDS = 30.0
# The same, once the client has found no broker. A name's next address may still answer.
_PATIENCE_WHEN_DOWN = 2.0
# The same, once it has lost one. A request can wait for a dead leader long after Kafka has chosen
# the next, which a new client finds at once.
_PATIENCE_AFTER_LOSS = 3.0
# A client repeats its report of a lost broker only every 30 s.
_LOSS_SECONDS = 35.0
# For any other request. A job that is asked to stop waits for the one that is under way.
CALL_SECONDS = 10.0
POLL_SECONDS = 0.05
_CLOSING_SECONDS = 2.0
# A new topic takes a moment to reach every broker.
NEW_TOPIC_SECONDS = 2.0

_DEFAULTS = {
    "client.id": "dstreams",
    # Faults are reported once, by us, and not by every client for every attempt.
    "log_level": 2,
    # We replace a client that has lost every broker. One that starts over by itself can hang.
    "metadata.recovery.strategy": "none",
    "reconnect.backoff.max.ms": 1000,
    "retry.backoff.ms": 10,
    "socket.keepalive.enable": True,
}
_TRANSIENT_NAMES = """
    _ALL_BROKERS_DOWN _DESTROY_BROKER _MSG_TIMED_OUT _RESOLVE _TIMED_OUT _TIMED_OUT_QUEUE
    _TRANSPORT _WAIT_COORD BROKER_NOT_AVAILABLE COORDINATOR_LOAD_IN_PROGRESS
    COORDINATOR_NOT_AVAILABLE FENCED_LEADER_EPOCH KAFKA_STORAGE_ERROR LEADER_NOT_AVAILABLE
    NETWORK_EXCEPTION NOT_COORDINATOR NOT_ENOUGH_REPLICAS NOT_ENOUGH_REPLICAS_AFTER_APPEND
    NOT_LEADER_FOR_PARTITION OFFSET_NOT_AVAILABLE REPLICA_NOT_AVAILABLE REQUEST_TIMED_OUT
    UNKNOWN_LEADER_EPOCH UNSTABLE_OFFSET_COMMIT
"""
# A login that fails in these words has lost its connection, and has not been refused.
_BROKEN_OFF = re.compile("transport failure|timed out|disconnected|reset by peer|destroy", re.I)


def error_codes(names: str) -> frozenset[int]:
    return frozenset(getattr(KafkaError, name) for name in names.split())


def ask_group(consumer: Any, call: Callable[[], list[TopicPartition]]) -> list[TopicPartition]:
    """Make a call about a group's offsets, and raise the errors that it would not."""
    try:
        places = call()
    except KafkaException:
        # Without the right to the group, the call times out, and the reason waits to be polled.
        event = consumer.poll(0)
        if event is not None and event.error():
            raise KafkaException(event.error()) from None
        raise
    for place in places:
        if place.error:
            raise KafkaException(place.error)
    return places


def group_offsets(consumer: Any, places: list[TopicPartition]) -> list[TopicPartition]:
    try:  # Briefly at first, to learn of a refusal soon.
        return ask_group(consumer, partial(consumer.committed, places, 1))
    except KafkaException as error:
        if error.args[0].code() != KafkaError._TIMED_OUT:
            raise
    return ask_group(consumer, partial(consumer.committed, places, CALL_SECONDS))


def in_background(call: Callable[..., T], *arguments: Any) -> Future[T]:
    """For a call that blocks. After a broker has gone, some outlast their own timeouts."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="kafka-call", daemon=True).start()
    return future


class Faults:
    """What a client reports about its connections, while it is polled."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._refusal: str | None = None
        self._cause = "no answer, as when the port or security.protocol is wrong"
        self._is_down, self._lost_at = False, -math.inf

    def __call__(self, error: KafkaError) -> None:
        is_login = error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
        if is_login and not _BROKEN_OFF.search(error.str()):
            self._refusal = error.str()
        elif error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._is_down = True
        else:
            self._cause = error.str()
            if error.code() in (KafkaError._TRANSPORT, KafkaError._RESOLVE):
                self._lost_at = time.monotonic()

    def waiting(self, seconds: float = PATIENCE_SECONDS) -> Iterator[None]:
        """Loop over this while polling for an answer. It raises once none can be expected."""
        start = time.monotonic()
        while True:
            try:
                yield
            except GeneratorExit:  # The answer has come.
                self._refusal, self._is_down = None, False
                raise
            if self._refusal:
                raise ServiceError(
                    f"{self._name} cannot be logged in to ({self._refusal}). "
                    "Check security.protocol and the sasl and ssl settings."
                )
            now = time.monotonic()
            patience = _PATIENCE_AFTER_LOSS if now < self._lost_at + _LOSS_SECONDS else seconds
            if now - start > (_PATIENCE_WHEN_DOWN if self._is_down else patience):
                # The cluster's other clients would each wait as long for the same broker.
                in_background(close_named, self._name)
                raise OutageError(f"{self._name} is not available ({self._cause}).")

    def result(self, future: Future[T], client: Any) -> T:
        for _ in self.waiting(CALL_SECONDS):
            is_done = wait([future], POLL_SECONDS).done
            client.poll(0)
            if is_done:
                break
        return future.result()


class KafkaService(Service[C]):
    """One kind of client of one cluster."""

    transient_codes = error_codes(_TRANSIENT_NAMES)

    def __init__(self, config: Config) -> None:
        self.config = config
        settings = {name: str(value) for name, value in config.items()}
        name = f"Kafka at {config['bootstrap.servers']}"
        super().__init__(name, frozenset(settings.items()), passwords_in_settings(config))

    def is_transient(self, error: Exception) -> bool:
        cause = error.args[0] if isinstance(error, KafkaException) else None
        return isinstance(cause, KafkaError) and (
            cause.retriable() or cause.code() in self.transient_codes
        )

    @contextlib.contextmanager
    def connection(self) -> Iterator[C]:
        try:
            with super().connection() as connection:
                yield connection
        except KafkaException as error:
            cause = error.args[0]
            why = f"{cause.str()} ({cause.name()})" if isinstance(cause, KafkaError) else cause
            refusal = ServiceError(f"{self.name} refused the job: {why}")
            refusal.__notes__ = getattr(error, "__notes__", [])
            raise refusal from None

    def disconnect(self, connection: Any) -> None:
        in_background(connection.close).result(_CLOSING_SECONDS)

    def client(
        self, kind: Callable[[dict[str, Any]], Any], defaults: Config, fixed: Config
    ) -> tuple[Any, Faults]:
        """The user's settings replace `defaults`, and not those that the guarantee rests on."""
        faults = Faults(self.name)
        try:
            config = {**_DEFAULTS, **defaults, **self.config, **fixed, "error_cb": faults}
            # No client joins a group, and the newer protocol refuses a session.timeout.ms.
            config.pop("group.protocol", None)
            config.pop("group.remote.assignor", None)
            return kind(config), faults
        except KafkaException as error:
            raise ServiceError(
                f"The settings for {self.name} are not valid: {error.args[0].str()}"
            ) from None
