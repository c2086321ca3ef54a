"""When output appears, and that it appears once."""

import os
import shutil

import pytest
from restart.lives import Crash, crash_at, life, published
from support.streams import Job

from dstreams import StreamingListener, sinks
from dstreams.errors import DamagedDataError

SAVERS = {
    "Files": lambda stream, folder: stream.saveTo(sinks.Files(folder)),
    "saveAsTextFiles": lambda stream, folder: stream.saveAsTextFiles(folder / "at"),
}

each_saver = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


def run(tmp_path, save, start, folder="out", crash=None):
    with life(tmp_path / "checkpoint", start) as job:
        numbers = job.queue([[1, 2], [3, 4]])
        save(numbers, tmp_path / folder)
        crash_at(numbers, crash)
        job.run(1)


def crash_in_publishing(tmp_path, save, monkeypatch, renames=0):
    """The first batch is committed, and the driver fails after this many renames of its output."""
    allowed, rename = iter(range(renames)), os.rename

    def failing(source, target):
        if next(allowed, None) is None:
            raise Crash
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", failing)
        with pytest.raises(Crash, match="a restart that resumes tries it again"):
            run(tmp_path, save, 0)


@each_saver
@pytest.mark.parametrize("renames", range(3))
def test_readers_never_see_half_a_batch(tmp_path, save, monkeypatch, renames):
    crash_in_publishing(tmp_path, save, monkeypatch, renames)
    assert published(tmp_path / "out") == []
    run(tmp_path, save, 1)
    assert published(tmp_path / "out") == [[1, 2], [3, 4]]


@each_saver
def test_recursive_globs_find_nothing_of_a_batch_that_is_not_committed(tmp_path, save):
    with pytest.raises(Crash):
        run(tmp_path, save, 0, crash=1)
    assert list(tmp_path.glob("out/**/part-*")) == []


@each_saver
def test_a_batch_that_a_reader_has_moved_away_does_not_come_back(tmp_path, save):
    class Reader(StreamingListener):
        def onBatchCompleted(self, event):
            shutil.move(*tmp_path.glob("out/[!.]*"), tmp_path / "taken")
            raise KeyboardInterrupt

    (tmp_path / "taken").mkdir()
    with life(tmp_path / "checkpoint") as job:
        save(job.queue([[1, 2], [3, 4]]), tmp_path / "out")
        job.ssc.addStreamingListener(Reader())
        with pytest.raises(KeyboardInterrupt):
            job.run(1)
    run(tmp_path, save, 1)
    assert (published(tmp_path / "taken"), published(tmp_path / "out")) == ([[1, 2]], [[3, 4]])


@each_saver
def test_waiting_output_goes_where_it_was_staged_for(tmp_path, save, monkeypatch):
    crash_in_publishing(tmp_path, save, monkeypatch)
    run(tmp_path, save, 1, folder="elsewhere")
    assert (published(tmp_path / "out"), published(tmp_path / "elsewhere")) == ([[1, 2]], [[3, 4]])


@each_saver
def test_a_staged_file_that_is_lost_is_an_error_and_not_half_a_batch(tmp_path, save, monkeypatch):
    crash_in_publishing(tmp_path, save, monkeypatch)
    next(tmp_path.glob("out/.staging*/*-*")).unlink()
    with pytest.raises(DamagedDataError):
        run(tmp_path, save, 1)
    assert published(tmp_path / "out") == []


@each_saver
def test_a_worker_that_dies_while_staging_doubles_nothing(sc, tmp_path, tally, save):
    def fragile(number):
        if number == 9000:
            tally.die_once()
        return number

    with Job(sc) as job:
        save(job.queue([range(20_000)]).map(fragile), tmp_path)
        job.run(1)
    assert tally.counts()["died"] == 1
    assert published(tmp_path) == [list(range(20_000))]
    assert len(list(tmp_path.iterdir())) == 1


def test_sinks_and_runs_may_share_a_folder(inline, tmp_path):
    for _ in range(2):
        with Job(inline) as job:
            numbers = job.queue([[1]])
            numbers.saveTo(sinks.Files(tmp_path))
            numbers.map(lambda n: -n).saveTo(sinks.Files(tmp_path))
            job.run(1)
    assert sorted(published(tmp_path)) == [[-1], [-1], [1], [1]]


def test_a_batch_is_published_after_every_output_and_only_when_its_stream_slides(inline, tmp_path):
    visible = []
    with Job(inline) as job:
        numbers = job.queue([[1], [2], [3], [4]])
        numbers.window(2, 2).saveTo(sinks.Files(tmp_path))
        numbers.foreachRDD(lambda rdd: visible.append(published(tmp_path)))
        job.run(4)
    assert visible == [[], [], [[1, 2]], [[1, 2]]]
    assert published(tmp_path) == [[1, 2], [3, 4]]
