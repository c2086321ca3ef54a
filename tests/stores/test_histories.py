"""A store and a checkpoint that do not belong together: restored, copied or emptied."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
from restart.lives import life
from support.databases import Database

from dstreams import sinks
from dstreams.errors import HistoryError
from dstreams.streaming.sink import Delivery


class Store:
    def __init__(self, sink, keys, lose_mark):
        self.sink, self.keys, self.lose_mark = sink, keys, lose_mark

    def write(self, delivery, *keys):
        staged = self.sink.stage(delivery, iter([(key, 1) for key in keys]))
        self.sink.write(delivery, iter(list(staged)))


def sql_store(db, **options):
    db.query(
        "CREATE TABLE t (k text, n int)" if not options else "CREATE TABLE t (k text UNIQUE, n int)"
    )
    return Store(
        sinks.Sql(db.url, "t", columns=["k", "n"], **options),
        lambda: "".join(k * n for k, n in db.rows()),
        partial(db.query, "DROP TABLE dstreams_progress"),
    )


@pytest.fixture(params=["sqlite", "postgres append", "postgres increment", "redis", "hbase"])
def store(request, tmp_path):
    fixture = request.getfixturevalue
    if request.param == "sqlite":
        return sql_store(Database.sqlite(tmp_path / "test.db"))
    if request.param.startswith("postgres"):
        options = {} if "append" in request.param else {"mode": "increment", "key": "k"}
        return sql_store(Database.postgres(fixture("postgres")), **options)
    if request.param == "redis":
        redis = fixture("redis")
        return Store(
            sinks.Redis(fixture("redis_server").url, "increment"),
            lambda: "".join(k * int(redis.get(k)) for k in sorted(redis.keys("?"))),
            lambda: redis.delete(*redis.keys("dstreams:*")),
        )
    hbase = fixture("hbase")
    table = hbase.new_table()

    def lose_mark():
        with hbase.connect() as connection:
            connection.delete_table("dstreams_progress")

    sink = sinks.HBase("127.0.0.1", table, port=hbase.port, family="d")
    return Store(sink, lambda: b"".join(hbase.rows(table)).decode(), lose_mark)


def run(store, checkpoint, at, *batches, settings=()):
    with life(checkpoint, at, settings=settings) as job:
        timed = {at + n: [(key, 1) for key in keys] for n, keys in enumerate(batches, 1)}
        job.timed(timed).saveTo(store.sink, name="out")
        job.run(len(batches))


def delivery(run, time, token, previous, is_resumed=False):
    return Delivery(run, "out", time).chained(token, previous, is_resumed)


def test_restarts_and_empty_batches_keep_the_chain(store, tmp_path):
    run(store, tmp_path / "c", 0, "", "ab", "", "c")
    run(store, tmp_path / "c", 4, "")
    run(store, tmp_path / "c", 5, "def")
    assert store.keys() == "abcdef"


@pytest.mark.parametrize("at", [2, 3, 9], ids=["earlier", "same time", "later"])
def test_a_copy_is_refused_whole_and_may_go_on_deliberately(store, tmp_path, at):
    run(store, tmp_path / "c", 0, "a", "")
    shutil.copytree(tmp_path / "c", tmp_path / "copy")
    run(store, tmp_path / "c", 3, "b")
    with pytest.raises(HistoryError) as refusal:
        run(store, tmp_path / "copy", at, "wxyz")
    assert store.keys() == "ab"
    way_on = re.findall(r"(dstreams\.checkpoint\.fork)=(\w+)", str(refusal.value.__notes__))
    run(store, tmp_path / "copy", 20, "vw", settings=way_on)
    run(store, tmp_path / "c", 30, "c")
    assert store.keys() == "abcvw"


def test_a_lost_mark_is_refused(store, tmp_path):
    run(store, tmp_path / "c", 0, "a", "b")
    store.lose_mark()
    with pytest.raises(HistoryError, match="lost the mark"):
        run(store, tmp_path / "c", 2, "")
    assert store.keys() == "ab"


def test_a_mark_that_is_lost_under_a_live_job_is_refused(store, tmp_path):
    with life(tmp_path / "c") as job:
        job.queue([[("a", 1)], [("b", 1), ("c", 1)]]).saveTo(store.sink)
        job.run(1)
        store.lose_mark()
        with pytest.raises(HistoryError, match="lost the mark"):
            job.run(1)
    assert store.keys() == "a"


def test_of_two_copies_at_once_one_wins(store, tmp_path):
    def attempt(key):
        with suppress(HistoryError):
            store.write(delivery(str(tmp_path), 2000, key, "first"), key)
            return key

    store.write(delivery(str(tmp_path), 1000, "first", ""), "a")
    with ThreadPoolExecutor(4) as threads:
        [winner] = filter(None, threads.map(attempt, "bcde"))
    assert store.keys() == f"a{winner}"


def test_without_a_known_batch_before_times_decide(store, tmp_path):
    named = partial(delivery, str(tmp_path))
    store.write(named(2000, "one", ""), "a")
    store.write(named(2000, "two", None, is_resumed=True), "a")
    for time in (1000, 2000):
        with pytest.raises(HistoryError, match="later than this checkpoint"):
            store.write(named(time, "other", None), "x")
    store.write(named(3000, "three", "two"), "b")
    assert store.keys() == "ab"


def test_postgres_restored_to_the_middle_of_a_batch_is_refused(postgres, tmp_path):
    db = Database.postgres(postgres)
    store = sql_store(db)
    first = delivery("run", 1000, "one", "")
    first.partitions = (0, 2)
    store.write(first, "a")
    with pytest.raises(HistoryError, match="lost a part"):
        store.write(delivery("run", 2000, "two", "one"), "c")
    store.write(first.of_partition(2), "b")
    store.write(delivery("run", 2000, "two", "one"), "c")
    assert store.keys() == "abc"


def test_redis_restored_to_the_middle_of_a_batch_is_refused(redis_server, redis):
    def cut_short(scripts):
        yield from scripts[:2]
        raise KeyError

    sink, first = sinks.Redis(redis_server.url, "increment"), delivery("run", 1000, "one", "")
    scripts = list(sink.stage(first, iter([("a", 1)] * 10_000)))
    with pytest.raises(KeyError):
        sink.write(first, cut_short(scripts))
    with pytest.raises(HistoryError, match="lost a part"):
        sink.write(delivery("run", 2000, "two", "one"), iter(scripts))
    sink.write(first, iter(scripts))
    assert redis.get("a") == "10000"


def test_hbase_stamps_rise_when_the_clock_does_not(hbase, monkeypatch):
    table = hbase.new_table()
    sink = sinks.HBase("127.0.0.1", table, port=hbase.port, family="d")
    for number, (clock, value) in enumerate([(9, 1), (9, None), (9, 2), (5, 3)]):
        monkeypatch.setattr("time.time_ns", lambda clock=clock: clock * 10**9)
        one = delivery(table, 10_000 + number, f"t{number}", f"t{number - 1}" if number else "")
        sink.write(one, iter(sink.stage(one, iter([("a", {"x": value})]))))
        assert hbase.rows(table) == ({b"a": {b"d:x": b"%d" % value}} if value else {})
