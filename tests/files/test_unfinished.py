"""Files whose writers may still be at work, and files that are compressed."""

import bz2
import gzip
import importlib
import io
import lzma
import sys
import time
import zipfile

import polars as pl
import pytest

from dstreams import ManualClock, StateSpec, StreamingContext
from dstreams.connectors.files import writers as file_writers
from dstreams.errors import InputError
from dstreams.storage import lines
from dstreams.storage.compression import COMPRESSION_MODULES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows writers")


def zipped(*contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("folder")
        archive.writestr("__MACOSX/._0", b"\0\5")
        for number, content in enumerate(contents):
            archive.writestr(f"folder/{number}", content)
    return file.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": importlib.import_module(COMPRESSION_MODULES[".zst"]).compress,
    "zip": zipped,
}
suffixes = pytest.mark.parametrize("suffix", PACKERS)


def test_half_a_line_waits_for_as_long_as_the_file_is_open(job, folder):
    job.start()
    with open(folder / "x", "wb", buffering=0) as writer:
        writer.write(b"a\nb")
        assert job.run(70) == ["a"]
        job.restart()
        writer.write(b"b\nc")
        assert job.run(7) == ["bb"]
    assert job.run() == ["c"]


def test_a_drain_leaves_half_a_line_for_the_next(job, folder, caplog):
    with open(folder / "x", "wb", buffering=0) as writer:
        writer.write(b"a\nb")
        assert job.drain() == [["a"]]
        writer.write(b"b")
    assert caplog.text.count("is still being written") == 1
    assert job.drain() == [["bb"]]


def test_a_writer_that_opens_the_file_for_each_write_has_a_minute(job):
    job.start()
    job.append("x", "a\n")
    assert job.run() == ["a"]
    job.append("x", "b")
    assert job.run(50) == []
    job.append("x", "b\nc")
    assert job.run(62) == ["bb", "c"]


def test_a_writer_that_cannot_be_seen_has_a_minute(job, monkeypatch):
    monkeypatch.setattr(file_writers, "has_writer", lambda path: None)
    job.start()
    job.append("x", "a")
    assert job.run(50) == []
    assert job.run(12) == ["a"]


def test_a_line_that_goes_on_after_it_was_read_stops_the_job(job, folder):
    job.append("x", "a")
    assert job.drain() == [["a"]]
    job.append("x", "b\n")
    with pytest.raises(InputError, match="continued at byte 1"):
        job.drain()
    (folder / "x").write_text("a\nb\n")
    assert job.drain() == [["b"]]


@suffixes
def test_half_a_compressed_file_waits(job, caplog, suffix):
    numbers = list(map(str, range(3000)))
    data = PACKERS[suffix]("\n".join(numbers).encode())
    job.start()
    for part in data[:100], data[100:-1]:
        job.append(f"x.{suffix}", part)
        assert job.run(9) == []
    assert "is incomplete" in caplog.text
    job.append(f"x.{suffix}", data[-1:])
    assert job.run(7) == numbers


@suffixes
def test_a_drain_refuses_half_a_compressed_file_that_nobody_writes(job, suffix):
    job.append(f"x.{suffix}", PACKERS[suffix](b"a\n" * 100)[:-5])
    with pytest.raises(InputError, match="cannot be decompressed"):
        job.drain()


def test_half_a_parquet_file_waits(job):
    pl.DataFrame({"n": [1]}).write_parquet(file := io.BytesIO())
    job.start(make=lambda ssc, path: ssc.frameStream(path, "parquet", {"n": int}).rows())
    job.append("x", file.getvalue()[:50])
    assert job.run(20) == []
    job.append("x", file.getvalue()[50:])
    assert job.run() == [{"n": 1}]


def test_each_file_in_a_zip_has_its_own_header(parallel_job):
    parallel_job.append("x.zip", zipped("n,m\n1,0", "", "m,n\n0,2\n"))
    parallel_job.append("y.zst", PACKERS["zst"](b"n\n3\n"))
    rows = parallel_job.drain(
        make=lambda ssc, path: ssc.frameStream(path, "csv", {"n": int}).rows()
    )
    assert rows == [[{"n": 1}, {"n": 2}, {"n": 3}]]


@pytest.mark.parametrize("name", ["x", "x.gz"])
@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_a_line_over_the_limit_is_refused(job, monkeypatch, name, ending):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 20)
    data = b"x" * (2**20 + 1) + ending
    job.append(name, gzip.compress(data) if name == "x.gz" else data)
    with pytest.raises(InputError, match="a line of over 1 MB"):
        job.drain()


def test_a_drain_sees_a_writer_that_opens_the_file_for_each_write(job, monkeypatch):
    job.append("x", "pay 1\npay 12")
    job.clock = ManualClock(int(time.time()) + 1)
    monkeypatch.setattr(file_writers.time, "sleep", lambda _: job.append("x", "345\n"))
    assert job.drain() == [["pay 1"]]
    monkeypatch.undo()
    assert job.drain() == [["pay 12345"]]


def timing_out(ssc, path, **options):
    def track(key, value, state):
        if not state.isTimingOut():
            state.update(1)
        return state.isTimingOut() and key

    pairs = ssc.textFileStream(path, **options).map(lambda line: (line, 1))
    return pairs.mapWithState(StateSpec.function(track).timeout(5), name="keys").filter(bool)


def test_half_a_line_is_no_backlog_for_timeouts(job, folder):
    job.start(make=timing_out)
    with open(folder / "x", "wb", buffering=0) as writer:
        writer.write(b"idle\nbu")
        job.run()
        job.restart(make=timing_out)
        timed_out = []
        for _ in range(9):
            writer.write(b"sy\nbu")
            timed_out += job.run()
    assert timed_out == ["idle"]


def test_a_file_that_a_drain_will_not_read_is_no_backlog(inline, folder):
    (folder / "a.log").write_text("a\n")
    ssc = StreamingContext(inline, 1)
    lines = ssc.textFileStream(folder, maxFilesPerBatch=1)
    (folder / "z.log").write_text("5\n")
    (folder / "zz.log").write_text("25\n")
    events = lines.filter(str.isdigit).map(int).withWatermark(int, 0)

    def rotate(rdd):
        if rdd.collect() == ["a"]:
            (folder / "z.log").rename(folder / "z.log.1")
            (folder / "z.log").write_text("later\n")

    lines.foreachRDD(rotate)
    events.foreachRDD(lambda rdd: rdd.count())
    ssc.drain()
    assert events.watermark() == 25
