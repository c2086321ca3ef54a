"""The examples of docs/connectors.md that talk to a server."""

import re
from pathlib import Path

import pytest
from support.databases import Database
from support.scripts import printed_by

DOCS = Path(__file__).parents[2] / "docs"


def block_under(heading, page="connectors.md"):
    return re.search(rf"# {heading}.*?```\w+\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(heading, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, str(value))
        printed_by(tmp_path, block_under("Servers").replace("...\n", block_under(heading)))

    return run


def test_kafka(run, kafka):
    source, target = (kafka.new_topic(name=name) for name in ("page-views", "loud-views"))
    kafka.send(source, [("u1", "/home")])
    run("Kafka", KAFKA_BROKERS=kafka.address)
    assert kafka.pairs(target) == [(b"u1", b"/HOME")]


def test_sqlite(run, tmp_path):
    run("SQLite and PostgreSQL", DATABASE_URL="sqlite:///words.db")
    assert Database.sqlite(tmp_path / "words.db").rows("words") == [("be", 2), ("to", 1)]


def test_postgres_with_a_role_that_cannot_create_tables(run, postgres):
    db = Database.postgres(postgres)
    [(schema,)] = db.query("SELECT current_schema()")
    db.query(
        f"""{block_under("`sinks.Sql", "databases.md")}
        CREATE TABLE words (word text PRIMARY KEY, n int);
        CREATE ROLE writer LOGIN PASSWORD 'p@ss';
        GRANT USAGE ON SCHEMA {schema} TO writer;
        GRANT SELECT, INSERT, UPDATE ON words, dstreams_progress TO writer"""
    )
    run("SQLite and PostgreSQL", DATABASE_URL=re.sub("//.*@", "//writer:p%40ss@", db.url))
    assert db.rows("words") == [("be", 2), ("to", 1)]


def test_redis(run, redis_server, redis):
    for page in ["/a", "/b", "/a"]:
        redis.xadd("clicks", {"page": page})
    run("Redis", REDIS_URL=redis_server.url)
    assert redis.mget("clicks:/a", "clicks:/b") == ["2", "1"]


def test_hbase(run, hbase):
    run("HBase", HBASE_HOST="127.0.0.1", HBASE_PORT=hbase.port)
    assert hbase.rows("users") == {b"u1": {b"d:city": b"Oslo", b"d:visits": b"3"}}
