"""Servers that crash, refuse a password, or lack their client."""

import subprocess
import sys
import threading

import pytest
from restart.lives import contents
from support import postgres as postgres_support
from support.databases import Database
from support.faults import wait_until
from support.scripts import run_script
from support.servers import free_ports
from support.streams import Job, save

from dstreams import sinks


def crash_until_reported(server, caplog):
    def repair():
        try:
            wait_until(lambda: "The job waits" in caplog.text)
        finally:
            server.start()

    server.kill()
    threading.Thread(target=repair, name="dstreams-test-repair").start()


def count_through_a_crash(sc, sink, server, caplog):
    with Job(sc) as job:
        job.queue([[("a", 1), (f"b{n}", 1)] for n in range(3)]).saveTo(sink)
        job.run(1)
        crash_until_reported(server, caplog)
        job.clock.advance(2)
    assert len(caplog.messages) == 2
    assert "s3cret" not in caplog.text


def test_postgres_is_waited_for(sc, postgres, caplog):
    db = Database.postgres(postgres)
    sink = sinks.Sql(db.url, "t", mode="increment", key="k", columns=["k", "n"])
    count_through_a_crash(sc, sink, postgres, caplog)
    assert db.rows() == [("a", 3), ("b0", 1), ("b1", 1), ("b2", 1)]


def test_redis_is_waited_for(sc, redis_server, redis, caplog):
    count_through_a_crash(sc, sinks.Redis(redis_server.url, "increment"), redis_server, caplog)
    assert redis.mget("a", "b0", "b1", "b2") == ["3", "1", "1", "1"]


def test_hbase_is_waited_for(sc, hbase, caplog):
    table = hbase.new_table()
    sink = sinks.HBase("127.0.0.1", table, port=hbase.port, family="d")
    count_through_a_crash(sc, sink, hbase, caplog)
    assert list(hbase.rows(table)) == [b"a", b"b0", b"b1", b"b2"]


def test_a_stream_that_fails_between_plan_and_read_gives_no_dead_letters(
    sc, redis_server, redis, caplog, tmp_path
):
    redis.xadd("s", {"n": 1})
    with Job(sc) as job:
        job.ssc.deadLetters(sinks.Files(tmp_path / "dead"))
        entries = job.ssc.redisStream(redis_server.url, "s")
        entries.foreachRDD(lambda rdd: crash_until_reported(redis_server, caplog))
        seen = job.watch(entries.map(lambda entry: entry.fields["n"]))
        job.run(1)
    assert seen == {1: ["1"]}
    assert not (tmp_path / "dead").exists()


def test_a_dropped_connection_is_replaced_in_silence(inline, redis_server, redis, postgres, caplog):
    def drop_connections(rdd):
        redis.client_kill_filter(_type="normal", skipme=True)
        others = "pg_stat_activity WHERE application_name = 'dstreams'"
        db.query(f"SELECT pg_terminate_backend(pid) FROM {others}")

    db = Database.postgres(postgres)
    with Job(inline) as job:
        ones = job.queue([[("a", 1)]] * 3)
        ones.foreachRDD(drop_connections)
        ones.saveTo(sinks.Redis(redis_server.url, "increment"))
        ones.saveTo(sinks.Sql(db.url, "t", columns=["k", "n"]))
        job.run(3)
    assert (redis.get("a"), len(db.rows()), caplog.text) == ("3", 3, "")


def test_stop_ends_a_job_whose_source_is_down(inline, caplog):
    with Job(inline) as job:
        job.watch(job.ssc.redisStream(f"redis://127.0.0.1:{free_ports(1)[0]}", "s"))
        threading.Thread(
            target=lambda: wait_until(lambda: caplog.text) and job.ssc.stop(False, True),
            name="dstreams-test-stop",
        ).start()
        with pytest.raises(ConnectionError, match="stopped while it waited"):
            job.run(1)


def test_empty_batches_need_no_server(inline, tmp_path):
    [port] = free_ports(1)
    for sink in [
        sinks.Sql(f"sqlite:///{tmp_path}/new.db", "t", columns=["n"]),
        sinks.Sql(f"postgresql://127.0.0.1:{port}/db", "t", columns=["n"]),
        sinks.Redis(f"redis://127.0.0.1:{port}"),
        sinks.HBase("127.0.0.1", "t", port=port),
    ]:
        save(inline, [[], []], sink)
        save(inline, [[]], sink, {"n": int})
    assert list(tmp_path.iterdir()) == []


JOB = """
    import os
    from dstreams import SparkContext, StreamingContext, sinks

    ssc = StreamingContext(SparkContext("local[1]"), 1)
    ssc.checkpoint("checkpoint", resume=True)
    ssc.redisStream(os.environ["SOURCE"], "s").count().pprint()
    url = os.environ["SINK"]
    sink = sinks.Redis(url) if "redis" in url else sinks.Sql(url, "t", columns=["k", "n"])
    print(sink, sink.description, vars(sink))
    ssc.queueStream([[("a", 1)]]).saveTo(sink)
    ssc.drain()
"""


@pytest.mark.parametrize("kind", ["redis", "postgres"])
def test_a_wrong_password_is_an_error_and_no_password_is_shown_or_stored(
    redis_server, redis, postgres, tmp_path, monkeypatch, kind
):
    url = redis_server.url if kind == "redis" else postgres.new_url()
    monkeypatch.setenv("SOURCE", redis_server.url)
    monkeypatch.setenv("SINK", url.replace("s3cret", "s3cret-not"))
    refused = run_script(tmp_path, JOB)
    stored = b"".join(contents(tmp_path / "checkpoint").values())
    monkeypatch.setenv("SINK", url)
    accepted = run_script(tmp_path, JOB)
    assert (refused.returncode, accepted.returncode) == (1, 0)
    assert "password" in refused.stderr
    assert "contextlib" not in refused.stderr
    assert "s3cret" not in f"{refused}{accepted}{stored}"
    assert redis.get("a") if kind == "redis" else postgres_support.query(url, "TABLE t")


def test_clients_load_only_when_used_and_a_missing_one_names_its_extra():
    program = """
import sys
from dstreams import SparkContext, StreamingContext, sinks

clients = ["happybase", "polars", "psycopg", "redis"]
assert sys.modules.keys().isdisjoint(clients)
sys.modules.update(dict.fromkeys(clients))
for make in [
    lambda: sinks.Sql("postgresql://127.0.0.1/db", "t"),
    lambda: sinks.Redis("redis://127.0.0.1"),
    lambda: StreamingContext(SparkContext("inline"), 1).redisStream("redis://127.0.0.1", "s"),
    lambda: sinks.HBase("127.0.0.1", "t"),
]:
    try:
        make()
    except ImportError as error:
        print(str(error).split()[-1])
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert printed.split() == [f"'dstreams[{x}]'" for x in ["postgres", "redis", "redis", "hbase"]]
