"""A job stops when it cannot know what its checkpoint or its sinks hold."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from restart.lives import life, published
from support.streams import add_to_state, running_sum

from dstreams import ManualClock, SparkConf, SparkContext, StateSpec, StreamingContext, sinks
from dstreams.errors import CheckpointError, DamagedDataError, HistoryError
from dstreams.testing.steps import crashing_after

SAVERS = {
    "Files": lambda stream, folder: stream.saveTo(sinks.Files(folder)),
    "saveAsTextFiles": lambda stream, folder: stream.saveAsTextFiles(folder / "at"),
}
each_saver = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


def run(folder, save, at, checkpoint="ckpt", **settings):
    settings = {f"dstreams.checkpoint.{name}": value for name, value in settings.items()}
    with life(folder / checkpoint, at, settings=settings) as job:
        save(job.queue([[1], [2], [3], [4]]), folder / "out")
        job.run(1)


@each_saver
@pytest.mark.parametrize("is_staged", [False, True])
def test_an_older_copy_of_the_checkpoint_is_refused(tmp_path, save, is_staged):
    if is_staged:
        with crashing_after("publish", lambda: published(tmp_path / "out")):
            run(tmp_path, save, 0)
    else:
        run(tmp_path, save, 0)
    shutil.copytree(tmp_path / "ckpt", tmp_path / "backup")
    run(tmp_path, save, 1)
    with pytest.raises(HistoryError, match="restored from a backup"):
        run(tmp_path, save, 10, "backup")
    run(tmp_path, save, 2)
    assert published(tmp_path / "out") == [[1], [2], [3]]


@each_saver
def test_a_refused_copy_goes_on_when_told_to_and_the_setting_acts_once(tmp_path, save):
    run(tmp_path, save, 0)
    shutil.copytree(tmp_path / "ckpt", tmp_path / "copy")
    run(tmp_path, save, 1)
    with pytest.raises(HistoryError) as refusal:
        run(tmp_path, save, 10, "copy")
    token = re.search(r"checkpoint\.fork=(\w+)", "".join(refusal.value.__notes__))[1]
    run(tmp_path, save, 11, "copy", fork=token)
    run(tmp_path, save, 12, "copy", fork=token)
    run(tmp_path, save, 2)
    assert sorted(filter(None, published(tmp_path / "out"))) == [[1], [2], [2], [3], [3], [4]]


@each_saver
def test_output_that_has_gone_does_not_count_as_published(tmp_path, save):
    with crashing_after("manifest", lambda: list(tmp_path.glob("out/.staging*/*"))):
        run(tmp_path, save, 0)
    (tmp_path / "out").rename(tmp_path / "away")
    with pytest.raises(DamagedDataError, match="no sign that it was published"):
        run(tmp_path, save, 1)
    (tmp_path / "away").rename(tmp_path / "out")
    run(tmp_path, save, 1)
    assert published(tmp_path / "out") == [[1], [2]]


@each_saver
def test_an_emptied_folder_takes_the_next_batches(tmp_path, save):
    run(tmp_path, save, 0)
    shutil.rmtree(tmp_path / "out")
    run(tmp_path, save, 1)
    assert published(tmp_path / "out") == [[2]]


def test_no_sink_takes_a_batch_of_a_history_that_another_refuses(tmp_path):
    def save(stream, folder):
        stream.filter(lambda n: n != 2).saveTo(sinks.Files(folder / "quiet"))
        stream.saveTo(sinks.Files(folder / "busy"))

    run(tmp_path, save, 0)
    shutil.copytree(tmp_path / "ckpt", tmp_path / "backup")
    run(tmp_path, save, 1)
    with pytest.raises(HistoryError), life(tmp_path / "backup", 1) as job:  # noqa: PT012
        save(job.queue([[1], [7]]), tmp_path / "out")
        job.run(1)
    assert published(tmp_path / "out" / "quiet") == [[1]]


@each_saver
def test_an_older_copy_is_refused_also_after_the_folder_has_moved(tmp_path, save):
    run(tmp_path / "here", save, 0)
    shutil.copytree(tmp_path / "here" / "ckpt", tmp_path / "here" / "backup")
    run(tmp_path / "here", save, 1)
    moved = (tmp_path / "here").rename(tmp_path / "there")
    with pytest.raises(HistoryError):
        run(moved, save, 10, "backup")
    run(moved, save, 2)
    assert published(moved / "out") == [[1], [2], [3]]


def test_a_sink_goes_on_in_a_new_database(tmp_path):
    for at, file in enumerate(["old", "new", "new"]):
        sink = sinks.Sql(f"sqlite:///{tmp_path}/{file}", "t", columns=["n"])
        run(tmp_path, lambda stream, _, sink=sink: stream.map(lambda n: (n,)).saveTo(sink), at)
    with closing(sqlite3.connect(tmp_path / "new")) as db:
        assert db.execute("SELECT n FROM t").fetchall() == [(2,), (3,)]


def test_a_sink_that_is_taken_out_and_put_back_starts_a_new_chain(tmp_path):
    run(tmp_path, SAVERS["Files"], 0)
    run(tmp_path, lambda stream, folder: stream.foreachRDD(lambda rdd: None), 1)
    run(tmp_path, SAVERS["Files"], 2)
    assert published(tmp_path / "out") == [[1], [3]]


def test_staged_rows_do_not_pass_to_another_table(tmp_path):
    def to_table(table, name=None):
        sink = sinks.Sql(f"sqlite:///{tmp_path}/db", table, columns=["n"])
        return lambda stream, _: stream.map(lambda n: (n,)).saveTo(sink, name=name)

    with crashing_after("manifest", lambda: list(tmp_path.glob("ckpt/*/plan"))):
        run(tmp_path, to_table("orders"), 0)
    with pytest.raises(CheckpointError, match=r"name='sink\.Sql-1'"):
        run(tmp_path, to_table("refunds"), 1)
    run(tmp_path, to_table("refunds", "sink.Sql-1"), 1)
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        assert db.execute("SELECT n FROM refunds ORDER BY n").fetchall() == [(1,), (2,)]


def largest(values, most):
    return max([*values, most or 0])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda s: s.updateStateByKey(running_sum), lambda s: s.updateStateByKey(largest)),
        (
            lambda s: s.updateStateByKey(lambda new, old: sum(new) + (old or 0)),
            lambda s: s.map(lambda pair: pair[::-1]).updateStateByKey(lambda new, old: len(new)),
        ),
        (lambda s: s.window(2), lambda s: s.map(str).window(3)),
    ],
)
def test_state_does_not_pass_to_an_unrelated_operator_in_the_same_place(tmp_path, before, after):
    def launch(build, at):
        with life(tmp_path, at) as job:
            job.watch(build(job.queue([[("a", 1)], [("a", 2)]])))
            job.run(1)

    launch(before, 0)
    with pytest.raises(CheckpointError, match="no operator of this program clearly owns"):
        launch(after, 1)


def test_a_function_that_siblings_share_does_not_pass_state_to_a_new_one(tmp_path):
    def launch(second, at):
        with life(tmp_path, at) as job:
            pairs = job.queue([[("a", 500)], [("a", 1)]])
            job.watch(pairs.updateStateByKey(running_sum))
            job.watch(pairs.mapValues(second).updateStateByKey(running_sum))
            job.run(1)

    launch(lambda amount: amount * 2, 0)
    with pytest.raises(CheckpointError, match="'updateStateByKey-2'"):
        launch(lambda amount: 1, 1)


@pytest.mark.parametrize("is_touched", [False, True])
@pytest.mark.parametrize("pattern", ["run-*/????????-*", "lock"])
def test_a_file_that_is_removed_under_a_live_job_stops_it(tmp_path, pattern, is_touched):
    with life(tmp_path, partitions=1) as job:
        pairs = job.queue([[("a", 1)], [("b", 1)] if is_touched else []])
        job.watch(pairs.mapWithState(StateSpec.function(add_to_state)))
        job.run(1)
        (path,) = tmp_path.glob(pattern)
        path.unlink()
        with pytest.raises((CheckpointError, DamagedDataError), match="was removed"):
            job.clock.advance(1)
    assert not path.exists()


def test_a_plan_that_has_gone_is_refused_until_it_is_discarded(tmp_path):
    run(tmp_path, SAVERS["Files"], 0)
    next(tmp_path.glob("ckpt/*/plan")).unlink()
    with pytest.raises(DamagedDataError, match="plan is missing"):
        run(tmp_path, SAVERS["Files"], 1)
    run(tmp_path, SAVERS["Files"], 1, discard="plan")
    assert published(tmp_path / "out") == [[1], [2]]


def test_a_second_driver_is_refused_even_if_the_lock_file_has_gone(tmp_path):
    from dstreams.checkpoint.writer import FolderWriter

    (first := FolderWriter(str(tmp_path))).lock()
    (tmp_path / "lock").unlink()
    with pytest.raises(CheckpointError, match="Another driver is using"):
        FolderWriter(str(tmp_path)).lock()
    first.unlock()


def launch(folder, save, conf=(), **options):
    with SparkContext("inline", conf=SparkConf().setAll(conf)) as sc:
        ssc = StreamingContext(sc, 1, clock=ManualClock(10 * len(published(folder / "out"))))
        ssc.checkpoint(folder / "ckpt", **options)
        save(ssc.queueStream([[1]]), folder / "out")
        ssc.drain()
    return published(folder / "out")


def test_a_second_launch_with_a_sink_must_say_whether_it_resumes(tmp_path):
    save = SAVERS["Files"]
    assert launch(tmp_path, save) == [[1]]
    with pytest.raises(CheckpointError, match=r"resume=True.*resume=False"):
        launch(tmp_path, save)
    assert launch(tmp_path, save, resume=True) == [[1]]
    assert launch(tmp_path, save, [("dstreams.resume", "true")]) == [[1]]
    assert launch(tmp_path, save, resume=False) == [[1], [1]]
    assert launch(tmp_path, save, [("dstreams.resume", "false")]) == [[1], [1], [1]]


def test_a_launch_that_ran_no_batch_has_not_used_the_checkpoint(tmp_path):
    with crashing_after("manifest"):
        launch(tmp_path, SAVERS["Files"])
    assert launch(tmp_path, SAVERS["Files"]) == [[1]]


def test_a_script_with_only_pysparks_names_starts_afresh(tmp_path):
    launch(tmp_path, SAVERS["saveAsTextFiles"])
    assert launch(tmp_path, SAVERS["saveAsTextFiles"]) == [[1], [1]]
