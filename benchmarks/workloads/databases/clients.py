"""For each sink and mode: the quickest ordinary way to write the same with its client alone."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from support.databases import Database
from support.hbase import HBaseStandIn
from support.postgres import Postgres
from support.redis_server import RedisServer

from dstreams import sinks

COLUMNS = ["k", "n", "price"]
CHUNK = 4096
_CONFLICT = {
    "append": "",
    "upsert": "ON CONFLICT (k) DO UPDATE SET n = excluded.n, price = excluded.price",
    "increment": (
        "ON CONFLICT (k) DO UPDATE SET n = t.n + excluded.n, price = t.price + excluded.price"
    ),
}


class Case(NamedTuple):
    sink: sinks.Sink
    # Yields a function that writes a list of rows.
    client: Callable[[], AbstractContextManager[Callable[[list], None]]]
    reset: Callable[[], object]
    stored: Callable[[], object]
    # How many of the columns its records have.
    width: int = 3


@cache
def records(kind, batch, size, width):
    """No key comes twice in a batch, and half of them were in the batch before."""
    numbers = (batch * size // 2 + n * 7919 % size for n in range(size))
    rows = [(f"user-{n}", n + batch, n % 1000 / 4)[:width] for n in numbers]
    return [pl.DataFrame(rows, COLUMNS[:width], orient="row")] if kind == "frames" else rows


def sql_case(db, write, mode):
    key = None if mode == "append" else "k"

    def reset():
        db.query("DROP TABLE IF EXISTS t")
        db.query(f"CREATE TABLE t (k text {'PRIMARY KEY' if key else ''}, n bigint, price float8)")

    @contextmanager
    def client():
        with closing(db.connect()) as connection:
            yield partial(write, connection, _CONFLICT[mode])

    sink = sinks.Sql(db.url, "t", mode=mode, key=key, columns=COLUMNS)
    return Case(sink, client, reset, lambda: sorted(db.rows()))


def execute_many(connection, conflict, rows):
    connection.execute("BEGIN")
    connection.executemany(f"INSERT INTO t VALUES (?, ?, ?) {conflict}", rows)
    connection.execute("COMMIT")


def binary_copy(connection, conflict, rows):
    with connection.transaction():
        if conflict:
            connection.execute("CREATE TEMPORARY TABLE incoming (LIKE t) ON COMMIT DROP")
        table = "incoming" if conflict else "t"
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["text", "int8", "float8"])
            for row in rows:
                copy.write_row(row)
        if conflict:
            connection.execute(f"INSERT INTO t SELECT * FROM incoming {conflict}")


def redis_case(server, mode):
    def write(redis, rows):
        for start in range(0, len(rows), CHUNK):
            chunk = rows[start : start + CHUNK]
            pipeline = redis.pipeline(transaction=False)
            if mode == "set":
                pipeline.mset(dict(chunk))
            elif mode == "hash":
                for k, n, price in chunk:
                    pipeline.hset(k, mapping={"n": n, "price": price})
            elif mode == "increment":
                for k, n, price in chunk:
                    pipeline.hincrby(k, "n", n).hincrbyfloat(k, "price", price)
            else:
                for k, n, price in chunk:
                    pipeline.xadd("s", {"k": k, "n": n, "price": price})
            pipeline.execute()

    @contextmanager
    def client():
        with server.client(decode_responses=False) as redis:
            yield partial(write, redis)

    def reset():
        with server.client() as redis:
            redis.flushall()

    def stored():
        with server.client() as redis:
            if mode == "stream":
                return [fields for _, fields in redis.xrange("s")]
            keys, pipeline = sorted(redis.keys("user-*")), redis.pipeline(transaction=False)
            for key in keys:
                (pipeline.get if mode == "set" else pipeline.hgetall)(key)
            return list(zip(keys, pipeline.execute(), strict=True))

    width, stream = 2 if mode == "set" else 3, "s" if mode == "stream" else None
    sink = sinks.Redis(server.url, mode, columns=COLUMNS[:width], stream=stream)
    return Case(sink, client, reset, stored, width)


def hbase_case(server):
    def write(table, rows):
        with table.batch(batch_size=2 * CHUNK) as batch:
            for k, n, price in rows:
                batch.put(k.encode(), {b"d:n": b"%d" % n, b"d:price": b"%r" % price})

    @contextmanager
    def client():
        with server.connect() as connection:
            yield partial(write, connection.table("t"))

    def reset():
        with server.connect() as connection:
            if connection.tables():
                connection.client.deleteTable("t")
            connection.create_table("t", {"d": {}})

    sink = sinks.HBase("127.0.0.1", "t", port=server.port, family="d", columns=COLUMNS)
    return Case(sink, client, reset, partial(server.rows, "t"))


def start(store, mode, servers):
    folder = Path.cwd()
    if store == "SQLite":
        return sql_case(Database.sqlite(folder / "bench.db"), execute_many, mode)
    if store == "PostgreSQL":
        return sql_case(Database.postgres(servers.enter_context(Postgres())), binary_copy, mode)
    if store == "Redis":
        return redis_case(servers.enter_context(RedisServer(folder)), mode)
    return hbase_case(servers.enter_context(HBaseStandIn(folder)))
