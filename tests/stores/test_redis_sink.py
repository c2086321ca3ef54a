"""`sinks.Redis`, on a real server."""

import math
import threading
from collections import Counter, namedtuple
from datetime import date
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from restart.lives import life
from support.faults import die, wait_until
from support.redis_server import RedisServer
from support.streams import Job, batches_of, pairs, save

from dstreams import sinks
from dstreams.errors import SchemaError, ServiceError

PAIRS = {"k": str, "n": int}


@pytest.fixture
def url(redis_server, redis):
    return redis_server.url


def contents(redis):
    read = {"string": redis.get, "hash": redis.hgetall}
    read["stream"] = lambda key: [fields for _, fields in redis.xrange(key)]
    return {key: read[redis.type(key)](key) for key in redis.scan_iter() if "dstreams" not in key}


@pytest.mark.parametrize("mode", ["set", "hash", "increment", "stream"])
@settings(max_examples=15)
@given(batches=batches_of(pairs, most=3), schema=st.sampled_from([None, PAIRS]))
def test_each_mode_agrees_with_a_model(inline, url, redis, mode, batches, schema):
    redis.flushall()
    sink = sinks.Redis(url, mode, columns=PAIRS, stream="s" if mode == "stream" else None)
    save(inline, batches, sink, schema)
    records, totals = list(chain(*batches)), Counter()
    for k, n in records:
        totals[k] += n
    expected = {
        "set": {k: str(n) for k, n in records},
        "hash": {k: {"n": str(n)} for k, n in records},
        "increment": {k: str(n) for k, n in totals.items()},
        "stream": {"s": [{"k": k, "n": str(n)} for k, n in records]} if records else {},
    }
    assert contents(redis) == expected[mode]


def test_a_kill_between_an_increment_and_its_acknowledgement_adds_nothing(sc, url, redis, tally):
    class KilledAfterWriting(sinks.Redis):
        def write(self, delivery, records):
            super().write(delivery, records)
            tally.add("written")
            if tally.is_first("kill"):
                die()

    save(sc, [[("a", 1), ("a", 1)]], KilledAfterWriting(url, "increment"))
    assert (tally.counts()["written"], redis.get("a")) == (2, "2")


Point = namedtuple("Point", "id x y")


@pytest.mark.parametrize(
    ("options", "records", "expected"),
    [
        (
            {"prefix": "p:"},
            [(1, 0.1), (("a:b", "c"), True), (("a", "b:c"), date(2024, 1, 2)), ("é", {"a": [1]})],
            {"p:1": "0.1", r"p:a\:b:c": "true", r"p:a:b\:c": "2024-01-02", "p:é": '{"a":[1]}'},
        ),
        ({}, [("a", 1), ("b", 1), ("a", None), ("b", None), ("b", 2)], {"b": "2"}),
        ({}, [Point("a", 1, 2)], {"a": '{"x":1,"y":2}'}),
        ({"key": ["x", "y"]}, [Point("a", 1, 2)], {"1:2": "a"}),
        (
            {"mode": "hash"},
            [("a", {"x": 1, "y": 2}), ("b", {"x": 1}), ("a", {"y": None, 3: "z"}), ("b", None)],
            {"a": {"x": "1", "3": "z"}},
        ),
        (
            {"mode": "hash", "key": "id"},
            [{"x": 1, "id": 7}, {"id": 7, "y": 2}],
            {"7": {"x": "1", "y": "2"}},
        ),
        (
            {"mode": "increment"},
            [("a", 0.5), ("h", {"x": 0.25}), ("a", 2), ("h", {"x": 1, "y": 1}), ("b", None)],
            {"a": "2.5", "h": {"x": "1.25", "y": "1"}},
        ),
        ({"mode": "increment"}, [Point("a", 1, 2)] * 2, {"a": {"x": "2", "y": "4"}}),
        ({"mode": "increment"}, [("a", 2**62), ("a", 1)], {"a": str(2**62 + 1)}),
        ({"stream": "s"}, ["hi", {"x": 1, "y": None}], {"s": [{"value": "hi"}, {"x": "1"}]}),
    ],
)
def test_how_records_are_spelled(inline, url, redis, options, records, expected):
    save(inline, [records], sinks.Redis(url, **options))
    assert contents(redis) == expected


def test_bytes_and_commands_in_text_stay_as_they_are(inline, url, redis_server):
    record = (b"\xff\0", {"\r\nFLUSHALL\r\n": b"\xfe" * 70_000})
    save(inline, [[record]], sinks.Redis(url, "hash"))
    with redis_server.client(decode_responses=False) as raw:
        assert raw.hgetall(b"\xff\0") == {b"\r\nFLUSHALL\r\n": b"\xfe" * 70_000}


def test_a_batch_may_have_more_values_than_lua_can_unpack(inline, url, redis):
    many = {str(n): str(n) for n in range(20_000)}
    save(inline, [list(many.items())], sinks.Redis(url))
    save(inline, [[("wide", many)]], sinks.Redis(url, "hash"))
    assert (redis.mget(many), redis.hgetall("wide")) == (list(many), many)


def test_keys_expire_and_streams_are_capped(inline, url, redis):
    save(inline, [[("a", 1), ("b", 2)]], sinks.Redis(url, ttl=100))
    save(inline, [range(1000)], sinks.Redis(url, stream="s", maxLength=10))
    assert all(0 < redis.ttl(key) <= 100 for key in "ab")
    assert 10 <= redis.xlen("s") <= 110


@pytest.mark.parametrize(
    ("spoil", "message"),
    [("RPUSH b x", "WRONGTYPE"), ("SET b x", "not a valid"), (f"SET b {2**63 - 1}", "overflow")],
)
def test_a_restart_goes_on_from_the_command_that_failed(url, redis, tmp_path, spoil, message):
    def run():
        with life(tmp_path) as job:
            job.queue([[(key, 1) for key in "aabcde"]]).saveTo(sinks.Redis(url, "increment"))
            job.run(1)

    redis.execute_command(*spoil.split())
    for _ in range(2):
        with pytest.raises(ServiceError, match=f"INCRBY on the key 'b'.*{message}"):
            run()
    redis.delete("b")
    run()
    assert contents(redis) == {"a": "2", **dict.fromkeys("bcde", "1")}


def test_the_servers_scripts_may_vanish(inline, url, redis):
    with Job(inline) as job:
        ones = job.queue([[("a", 1)]] * 2)
        ones.saveTo(sinks.Redis(url, "increment"))
        ones.foreachRDD(lambda rdd: redis.script_flush())
        job.run(2)
    assert redis.get("a") == "2"


def test_a_full_server_holds_the_job_back(inline, url, redis, caplog):
    def make_room():
        try:
            wait_until(lambda: "maxmemory" in caplog.text)
        finally:
            redis.config_set("maxmemory", 0)

    redis.config_set("maxmemory", 1)
    (helper := threading.Thread(target=make_room)).start()
    save(inline, [[("a", 1)]], sinks.Redis(url, "increment"))
    helper.join()
    assert redis.get("a") == "1"


def test_a_cluster_is_refused(inline, tmp_path):
    with RedisServer(tmp_path, cluster=True) as node, pytest.raises(ServiceError, match="Cluster"):
        save(inline, [[("a", 1), ("b", 1)]], sinks.Redis(node.url))


@pytest.mark.parametrize(
    ("options", "record", "message"),
    [
        ({}, "text", r"not a \(key, value\) pair"),
        ({}, (None, 1), "a key cannot be null"),
        ({}, ("a", object()), "has no spelling"),
        ({}, ("a", "\ud800"), "lone surrogate"),
        ({}, {"k": 1}, "no columns besides"),
        ({"key": "id"}, {"k": 1}, "'id' is not among"),
        ({"mode": "increment"}, ("a", "1"), "adds numbers"),
        ({"mode": "increment"}, ("a", math.nan), "finite"),
        ({"mode": "increment"}, ("a", 2**63), "64 bits"),
        ({"stream": "s"}, {}, "1 to 3,000 fields"),
    ],
)
def test_what_cannot_be_stored_stops_the_batch_before_its_commit(
    inline, url, options, record, message
):
    with pytest.raises(SchemaError, match=f"(?s){message}.*was not committed"):
        save(inline, [[record]], sinks.Redis(url, **options))


@pytest.mark.parametrize(
    "options", [{"mode": "list"}, {"mode": "stream"}, {"maxLength": 5}, {"url": "127.0.0.1"}]
)
def test_bad_options_are_refused_at_once(url, options):
    with pytest.raises(ValueError, match=r"mode|needs a URL"):
        sinks.Redis(**{"url": url, **options})
