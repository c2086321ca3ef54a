"""A Redis server. Tests get one from the fixture `redis_server`."""

import shutil

import redis

from support.servers import Server, free_ports, is_listening, missing

PASSWORD = "redis-s3cret"


class RedisServer(Server):
    def __init__(self, folder, cluster=False):
        if not shutil.which("redis-server"):
            missing("Redis is not installed. Debian's package is redis-server.")
        self.port, bus = free_ports(2)
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--dir", folder]
        # With the append-only file, what it has acknowledged survives a kill. By default, a slow
        # fsync would put off the writes.
        command += ["--requirepass", PASSWORD, "--save", "", "--appendonly", "yes"]
        command += ["--appendfsync", "no"]
        command += ["--cluster-enabled", "yes", "--cluster-port", bus] if cluster else []
        super().__init__(command, folder / "log", self._answers)

    def client(self, **options):
        return redis.Redis.from_url(self.url, **{"decode_responses": True, **options})

    def _answers(self):
        try:
            with self.client() as client:
                return is_listening(self.port) and client.ping()
        except redis.ConnectionError:
            return False
