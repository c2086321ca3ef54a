"""Saving goes where it is told, creates no bucket, and lets no stale attempt change a part."""

import os
import stat
import time

import pytest
from support.faults import wait_until
from support.s3 import serving

from dstreams import SparkConf, SparkContext, StreamingContext
from dstreams.connectors.files.text_sink import text_files_sink
from dstreams.errors import HistoryError
from dstreams.storage.urls import locate
from dstreams.streaming.sink import Delivery


@pytest.fixture(scope="module")
def s3():
    with serving() as server:
        server.use_new_bucket()
        yield server


def test_an_attempt_that_outlives_its_worker_changes_nothing(tmp_path, tally):
    out, gate, done = (tmp_path / name for name in ("out", "gate", "done"))

    def lines(_):
        if tally.is_first("attempt"):
            # The worker dies, and a copy of it goes on with the task once the output is there.
            if os.fork():
                os._exit(1)
            for name in os.listdir("/dev/fd"):
                if os.path.exists(f"/dev/fd/{name}") and stat.S_ISSOCK(os.fstat(int(name)).st_mode):
                    os.close(int(name))
            while not gate.exists():
                time.sleep(0.01)
            yield from ["stale"] * 100_000
            done.touch()
            os._exit(0)
        yield "fresh"

    with SparkContext("local[1]") as sc:
        try:
            sc.range(1).mapPartitions(lines).saveAsTextFile(out)
        finally:
            gate.touch()
        wait_until(done.exists)
    saved = {path.name: path.read_text() for path in out.iterdir()}
    assert saved == {"part-00000": "fresh\n", "_SUCCESS": ""}


def test_a_url_holds_only_the_parts(s3):
    with SparkContext("inline") as sc:
        sc.range(4, numSlices=2).saveAsTextFile(f"{s3.url}/out", "gzip")
        assert sc.textFile(f"{s3.url}/out").collect() == ["0", "1", "2", "3"]
    system, path = locate(f"{s3.url}/out")
    names = [name.removeprefix(f"{path}/") for name in system.find(path)]
    assert names == ["_SUCCESS", "part-00000.gz", "part-00001.gz"]


def save_stream(sc, url):
    ssc = StreamingContext(sc, 1)
    ssc.queueStream([[1]]).saveAsTextFiles(url)
    ssc.drain()


@pytest.mark.parametrize(
    "save",
    [
        lambda sc, url: sc.range(2).saveAsTextFile(url),
        lambda sc, url: sc.range(2).saveAsPickleFile(url),
        lambda sc, url: sc.emptyRDD().saveAsTextFile(url),
        save_stream,
    ],
)
@pytest.mark.parametrize("url", ["s3://misspelt/a/b", "s3://misspelt"])
def test_no_bucket_is_created(s3, save, url):
    system, _ = locate(s3.url)
    buckets = system.ls("", refresh=True)
    with SparkContext("inline") as sc, pytest.raises(FileNotFoundError, match="bucket"):
        save(sc, url)
    assert system.ls("", refresh=True) == buckets


def test_hadoops_endpoint_is_followed_by_driver_and_workers(s3):
    with serving() as unwanted:
        unwanted.use_new_bucket()
        unwanted.requests.clear()
        conf = SparkConf().set("spark.hadoop.fs.s3a.endpoint", s3.endpoint.removeprefix("http://"))
        conf.set("spark.hadoop.fs.s3a.connection.ssl.enabled", False)
        with SparkContext("local[1]", conf=conf) as sc:
            sc.range(2).saveAsTextFile(f"s3a://{s3.bucket}/hadoop")
        assert unwanted.requests == []
    assert s3.sizes("hadoop") == {"hadoop/_SUCCESS": 0, "hadoop/part-00000": 4}


@pytest.mark.parametrize("key", ["defaultFS", "s3a.bucket.logs.endpoint"])
def test_a_setting_that_would_send_data_elsewhere_is_refused(key):
    with pytest.raises(ValueError, match=key):
        SparkContext("inline", conf=SparkConf().set(f"spark.hadoop.fs.{key}", "hdfs://localhost"))


def test_a_stream_at_a_url_refuses_another_history(s3):
    sink = text_files_sink(f"s3://{s3.bucket}/chain/out", None)

    def publish(time, token, previous, is_resumed=False):
        delivery = Delivery("run", "sink", time).chained(token, previous, is_resumed, True, (0,))
        sink.publish(delivery, sc.parallelize([token], 1))

    with SparkContext("inline") as sc:
        publish(1, "a", "")
        publish(2, "b", "a")
        publish(2, "b", "a", is_resumed=True)
        with pytest.raises(HistoryError):
            sink.check_history(Delivery("run", "sink", 1).chained("a", "", is_resumed=True))
        with pytest.raises(HistoryError):
            publish(3, "fork", "a")
        with pytest.raises(FileExistsError):
            publish(1, "c", "b")
        assert sc.textFile(f"s3://{s3.bucket}/chain/out-*").collect() == ["a", "b"]
