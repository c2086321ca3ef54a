"""Looks up the schemas that messages name, in a schema registry."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import fastavro
import msgspec
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

from dstreams.connectors.service import Service
from dstreams.errors import OutageError, SchemaError, ServiceError
from dstreams.redaction import checked_url, passwords_in_settings, passwords_in_url, public_url

# The job repeats a failed call itself, where it can report the wait and be stopped.
_DEFAULTS = {"timeout": 10, "max.retries": 0}
_NO_SUCH_SCHEMA = 40403
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class _Connection:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.client = SchemaRegistryClient(settings)
        # The schema of an id never changes.
        self.parsed: dict[int, Any] = {}

    def close(self) -> None:
        self.client.close()


class Registry(Service[_Connection]):
    def __init__(self, settings: str | Mapping[str, Any] | None) -> None:
        given = dict(settings) if isinstance(settings, Mapping) else {"url": settings}
        if not (isinstance(url := given.get("url"), str) and url.startswith(("http:", "https:"))):
            raise ValueError(
                "The avro format needs registry='http://HOST:PORT', or a dict of the client's "
                "settings with that as its 'url'."
            )
        self._settings = _DEFAULTS | given
        urls = [checked_url(one) for one in url.split(",")]
        passwords = passwords_in_settings(given) + [p for u in urls for p in passwords_in_url(u)]
        if password := str(given.get("basic.auth.user.info", "")).partition(":")[2]:
            passwords.append(password)
        name = f"The schema registry at {','.join(map(public_url, urls))}"
        super().__init__(name, repr(sorted(given.items())), passwords)

    def connect(self) -> _Connection:
        return _Connection(self._settings)

    def is_transient(self, error: Exception) -> bool:
        if isinstance(error, SchemaRegistryError):
            return error.http_status_code in _TRANSIENT_STATUSES
        # By name, since the client takes whichever of two HTTP libraries is installed.
        kinds = {kind.__name__ for kind in type(error).__mro__}
        return "TransportError" in kinds and "CERTIFICATE" not in str(error)

    def avro_schema(self, id: int) -> Any:
        try:
            schema = self.call(partial(_look_up, id))
        except OutageError:
            raise
        except Exception as error:
            # Whatever else goes wrong is no fault of the record, so it is no dead letter.
            raise ServiceError(f"{self.name} did not give schema {id}: {error}") from None
        if schema is None:
            raise SchemaError(f"{self.name} has no Avro schema of a record with the id {id}.")
        return schema


def _look_up(id: int, connection: _Connection) -> Any:
    if id not in connection.parsed:
        try:
            schema = connection.client.get_schema(id)
        except SchemaRegistryError as error:
            if error.error_code != _NO_SUCH_SCHEMA:
                raise
            return None
        if (schema.schema_type or "AVRO") != "AVRO":
            return None
        parsed = _parsed(connection.client, schema, {})
        is_record = isinstance(parsed, list) or (
            isinstance(parsed, dict) and parsed["type"] == "record"
        )
        connection.parsed[id] = parsed if is_record else None
    return connection.parsed[id]


def _parsed(client: SchemaRegistryClient, schema: Any, named: dict[str, Any]) -> Any:
    for reference in schema.references or ():
        if reference.name not in named:
            version = client.get_version(reference.subject, reference.version, deleted=True)
            _parsed(client, version.schema, named)
    return fastavro.parse_schema(msgspec.json.decode(schema.schema_str), named)
