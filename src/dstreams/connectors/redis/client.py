"""Connections to Redis, for its source and its sink."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dstreams.connectors.service import Service
from dstreams.errors import ServiceError
from dstreams.extras import require
from dstreams.redaction import checked_url, passwords_in_url, public_url

if TYPE_CHECKING:
    import redis

# A long script, no memory, a failover under way, a failing disk, too few replicas.
_TRANSIENT_REPLIES = ("BUSY ", "OOM ", "READONLY ", "MASTERDOWN ", "MISCONF ", "NOREPLICAS ")


def is_transient_reply(text: str) -> bool:
    return text.startswith(_TRANSIENT_REPLIES)


class RedisServer(Service["redis.Redis"]):
    def __init__(self, url: str, user: str) -> None:
        for module in ("redis", "hiredis"):
            require(module, "redis", user)
        if not str(url).startswith(("redis://", "rediss://", "unix://")):
            raise ValueError(
                f"{user} needs a URL such as redis://:PASSWORD@HOST:6379/0, rediss://... for TLS, "
                "or unix:///PATH."
            )
        self._url = checked_url(url)
        super().__init__(public_url(url), url, passwords_in_url(url))

    def connect(self) -> "redis.Redis":
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        # The URL overrides these. The job does the retrying, so that it can be stopped.
        return Redis.from_url(
            self._url,
            single_connection_client=True,
            socket_connect_timeout=5,
            socket_timeout=10,
            retry=Retry(NoBackoff(), 0),
        )

    def is_transient(self, error: Exception) -> bool:
        from redis import exceptions as errors

        if isinstance(error, errors.AuthenticationError) or "certificate" in str(error).lower():
            return False
        return isinstance(
            error,
            errors.ConnectionError
            | errors.TimeoutError
            | errors.ReadOnlyError
            | errors.OutOfMemoryError
            | errors.MasterDownError,
        ) or (isinstance(error, errors.ResponseError) and is_transient_reply(str(error)))

    @contextlib.contextmanager
    def connection(self) -> Iterator["redis.Redis"]:
        from redis import exceptions as errors

        try:
            with super().connection() as client:
                yield client
        except (errors.ClusterCrossSlotError, errors.AskError, errors.ClusterDownError):
            raise ServiceError(
                f"{self.name} is a node of a Redis Cluster, where one script cannot reach every "
                "key. Use a server that is not in cluster mode."
            ) from None
        except errors.RedisError as error:
            why = "it is older than Redis 7" if "unknown command" in str(error) else error
            raise ServiceError(f"{self.name} refused the job: {why}") from None
