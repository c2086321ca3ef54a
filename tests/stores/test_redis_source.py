"""`ssc.redisStream` and `ssc.redisFrameStream`, on a real server."""

from datetime import date
from itertools import chain

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from restart.lives import Crash, crash_at, life
from support.streams import Job

from dstreams.errors import InputError, SchemaError, ServiceError


class Feed:
    """Adds numbered entries, and reads them in one life of a job after another."""

    def __init__(self, url, redis, checkpoint):
        self.url, self.redis, self.checkpoint = url, redis, checkpoint
        self.added = self.second = 0

    def add(self, count, stream="s"):
        with self.redis.pipeline() as pipeline:
            for _ in range(count):
                self.added += 1
                pipeline.xadd(stream, {"n": self.added}, id=f"7-{self.added}")
            pipeline.execute()

    def read(self, seconds=1, rate=0, crash=False, streams="s", **options):
        """The numbers in each batch."""
        settings = {"spark.streaming.receiver.maxRate": str(rate)}
        with life(self.checkpoint, self.second, settings=settings) as job:
            entries = job.ssc.redisStream(self.url, streams, **options)
            seen = job.watch(entries.map(lambda entry: int(entry.fields["n"])))
            crash_at(entries, self.second + 1 if crash else None)
            job.run(seconds)
        self.second += seconds
        return list(seen.values())


@pytest.fixture
def feed(redis_server, redis, tmp_path):
    return Feed(redis_server.url, redis, tmp_path / "checkpoint")


def test_entries_keep_their_order_across_workers(sc, feed):
    feed.add(20_000)
    with Job(sc) as job:
        seen = job.watch(job.ssc.redisStream(feed.url, "s"), list)
        job.run(2)
    assert seen == {1: [("s", f"7-{n}", {"n": str(n)}) for n in range(1, 20_001)], 2: []}


def test_a_restart_goes_on_and_a_crashed_batch_gets_the_same_entries(feed):
    assert feed.read() == [[]]
    feed.add(9)
    assert feed.read() == [list(range(1, 10))]
    feed.add(2)
    with pytest.raises(Crash):
        feed.read(crash=True)
    feed.add(1)
    assert feed.read() == [[10, 11], [12]]


def test_latest_is_fixed_at_the_first_launch(feed):
    feed.add(3)
    assert feed.read(0, start="latest") == []
    feed.add(2)
    assert feed.read(start="latest") == [[4, 5]]


def test_streams_share_a_batchs_limit_in_turns(feed):
    feed.add(4, "a")
    feed.add(4, "b")
    assert feed.read(4, rate=3, streams=["a", "b"]) == [[5, 6, 7], [1, 2, 3], [4, 8], []]


def test_a_drain_reads_only_what_was_there(feed):
    feed.add(5)
    with life(None, settings={"spark.streaming.receiver.maxRate": "2"}) as job:
        entries = job.ssc.redisStream(feed.url, "s")
        seen = job.watch(entries.map(lambda entry: entry.id))
        entries.foreachRDD(lambda rdd: feed.add(3))
        job.ssc.drain()
    assert list(chain(*seen.values())) == [f"7-{n}" for n in range(1, 6)]


steps = st.lists(
    st.tuples(st.sampled_from(["add", "trim", "delete", "batch"]), st.integers(0, 5)), max_size=16
)


@given(steps)
def test_exactly_the_entries_removed_unread_are_reported(inline, feed, caplog, steps):
    feed.redis.flushall()
    caplog.clear()
    feed.added = 0
    inline._conf.set("spark.streaming.receiver.maxRate", "3")
    with Job(inline) as job:
        entries = job.ssc.redisStream(feed.url, "s", skipLost=True)
        seen = job.watch(entries.map(lambda entry: int(entry.fields["n"])))
        job.run(1)
        for action, number in steps:
            if action == "add":
                feed.add(number)
            elif action == "trim":
                feed.redis.xtrim("s", number, approximate=False)
            elif action == "delete":
                feed.redis.xdel("s", f"7-{max(1, feed.added - number)}")
            else:
                job.clock.advance(1)
        job.clock.advance(feed.added // 3 + 1)
    numbers = list(chain(*seen.values()))
    assert numbers == sorted(set(numbers))
    assert {int(fields["n"]) for _, fields in feed.redis.xrange("s")} <= set(numbers)
    reported = sum(int(text.split("has lost ")[1].split()[0]) for text in caplog.messages)
    assert reported == feed.added - len(numbers)


def test_a_trim_is_an_error_only_if_it_passes_the_job(feed):
    feed.add(5)
    feed.redis.xtrim("s", 4, approximate=False)
    assert feed.read() == [[2, 3, 4, 5]]
    feed.add(2)
    feed.redis.xtrim("s", 2, approximate=False)
    assert feed.read() == [[6, 7]]
    feed.add(5)
    feed.redis.xtrim("s", 2, approximate=False)
    with pytest.raises(InputError, match=r"'s' has lost 3 of its entries after 7-7.*skipLost"):
        feed.read()
    assert feed.read(skipLost=True) == [[11, 12]]
    assert feed.read() == [[]]


def test_a_trim_under_a_crashed_batch_is_an_error(feed):
    feed.add(3)
    with pytest.raises(Crash):
        feed.read(crash=True)
    feed.redis.xtrim("s", 1, approximate=False)
    with pytest.raises(InputError, match="has lost 2 of its entries between 0-0 and 7-3"):
        feed.read()
    assert feed.read(skipLost=True) == [[3], []]


@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_stream_that_was_deleted_is_an_error(feed, count):
    feed.add(2)
    feed.read()
    feed.redis.delete("s")
    feed.add(count)
    with pytest.raises(InputError, match="was deleted"):
        feed.read()
    assert feed.read(skipLost=True) == [list(range(3, 3 + count))]


def test_a_key_of_another_type_is_an_error(feed):
    feed.redis.set("s", "text")
    with pytest.raises(ServiceError, match="s is a string, not a stream"):
        feed.read()


def test_bytes_need_a_decoder(inline, feed):
    def read(**options):
        with Job(inline) as job:
            seen = job.watch(job.ssc.redisStream(feed.url, "s", **options))
            job.run(1)
        return seen[1][0].fields

    feed.redis.xadd("s", {"v": b"\xff"}, id="1-1")
    with pytest.raises(InputError, match=r"1-1 .* is not UTF-8.*valueDecoder=bytes"):
        read()
    assert read(valueDecoder=bytes) == {"v": b"\xff"}


def frames(sc, feed, schema):
    with Job(sc) as job:
        seen = job.watch_frames(job.ssc.redisFrameStream(feed.url, "s", schema))
        job.run(2)
    return seen


def test_frames_have_the_types_of_the_schema(inline, feed):
    feed.redis.xadd("s", {"n": 1, "day": "2024-02-29", "raw": b"\xff", "other": "x"}, id="1-1")
    feed.redis.xadd("s", {"n": 2}, id="1-2")
    seen = frames(
        inline, feed, {"_stream": str, "_id": str, "n": pl.Int8, "day": date, "raw": bytes}
    )
    assert seen[1].rows() == [
        ("s", "1-1", 1, date(2024, 2, 29), b"\xff"),
        ("s", "1-2", 2, None, None),
    ]
    assert seen[2].is_empty()
    assert seen[1].schema == seen[2].schema


@pytest.mark.parametrize(("value", "message"), [("x", "'x' does not fit"), (b"\xff", "not UTF-8")])
def test_a_value_that_does_not_fit_is_named_with_its_entry(inline, feed, value, message):
    feed.add(5)
    feed.redis.xadd("s", {"n": value}, id="8-0")
    with pytest.raises(SchemaError, match=f"The entry 8-0 of 's'.*{message}"):
        frames(inline, feed, {"n": int})
