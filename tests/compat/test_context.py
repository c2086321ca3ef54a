"""Settings, added files, and the labels and cancellation of jobs."""

import importlib
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.faults import wait_until

from dstreams import SparkConf, SparkContext, SparkFiles, StorageLevel, TaskContext
from dstreams.compat.threads import InheritableThread, inheritable_thread_target
from dstreams.errors import JobError
from dstreams.rdd import conf as settings
from dstreams.rdd.task_context import BarrierTaskContext


def in_tasks(sc, function):
    return sc.range(2, numSlices=2).map(lambda _: function()).collect()


def test_an_added_file_is_a_copy(sc, tmp_path):
    (tmp_path / "rates").write_text("old")
    sc.addFile(tmp_path / "rates")
    sc.addFile(f"file://{tmp_path}/rates")
    (tmp_path / "rates").write_text("new")
    assert in_tasks(sc, lambda: Path(SparkFiles.get("rates")).read_text()) == ["old", "old"]
    assert sc.listFiles == [f"file://{tmp_path}/rates"]


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_folders_and_archives(inline, tmp_path, scheme):
    (tmp_path / "words").mkdir()
    (tmp_path / "words" / "en").write_text("hello")
    with pytest.raises(IsADirectoryError, match="recursive=True"):
        inline.addFile(f"{scheme}{tmp_path}/words")
    inline.addFile(f"{scheme}{tmp_path}/words", recursive=True)
    for kind, alias in (("zip", ""), ("gztar", "#tarred")):
        inline.addArchive(
            scheme + shutil.make_archive(tmp_path / "a", kind, tmp_path / "words") + alias
        )
    for folder in ("words", "a.zip", "tarred"):
        assert Path(SparkFiles.get(folder), "en").read_text() == "hello"
    assert len(inline.listArchives) == 2


def test_files_that_cannot_be_added(inline, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "same").write_text("text")
    inline.addFile(tmp_path / "a" / "same")
    with pytest.raises(ValueError, match="added already"):
        inline.addFile(tmp_path / "b" / "same")
    with pytest.raises(FileNotFoundError, match="Check the path"):
        inline.addFile(tmp_path / "absent")
    with pytest.raises(ValueError, match="neither a zip nor a tar"):
        inline.addArchive(f"{tmp_path}/b/same#other")
    with pytest.raises(ValueError, match="plain name"):
        inline.addArchive(f"{tmp_path}/b/same#../other")


def test_modules_reach_running_workers_and_leave_with_the_context(tmp_path):
    before = list(sys.path)
    (tmp_path / "source").mkdir()
    for name in ("one", "two", "source/three"):
        (tmp_path / f"{name}.py").write_text(f"NAME = {name!r}")
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "source")
    with SparkContext("local", "app", None, [str(tmp_path / "one.py")]) as sc:
        assert in_tasks(sc, lambda: importlib.import_module("one").NAME)[0] == "one"
        sc.addPyFile(tmp_path / "two.py")
        assert in_tasks(sc, lambda: importlib.import_module("two").NAME)[0] == "two"
        sc.addPyFile(packed)
        assert in_tasks(sc, lambda: importlib.import_module("three").NAME)[0] == "source/three"
    assert sys.path == before


def test_task_context(sc, tally):
    def describe():
        task = TaskContext.get()
        if task.partitionId() == 1:
            tally.die_once()
        return task.attemptNumber(), task.getLocalProperty("who"), task.taskAttemptId()

    sc.setLocalProperty("who", "me")
    first, second = in_tasks(sc, describe)
    assert (first[:2], second[:2]) == ((0, "me"), (1, "me"))
    assert first[2] != second[2]
    assert TaskContext.get() is None


def test_properties_belong_to_a_thread_unless_inherited(inline):
    seen = []

    def look():
        seen.append(inline.getLocalProperty("who"))

    inline.setLocalProperty("who", "me")
    for thread in (
        threading.Thread(target=look),
        InheritableThread(target=look),
        threading.Thread(target=inheritable_thread_target(look)),
    ):
        thread.start()
        thread.join()
    inline.setLocalProperty("who", None)
    look()
    assert seen == [None, "me", "me", None]


def test_tags(inline):
    for tag in "abc":
        inline.addJobTag(tag)
    inline.removeJobTag("b")
    assert inline.getJobTags() == {"a", "c"}
    inline.clearJobTags()
    assert inline.getJobTags() == set()
    with pytest.raises(ValueError, match="no comma"):
        inline.addJobTag("a,b")


@pytest.mark.parametrize(
    "cancel",
    [
        lambda sc: sc.cancelJobGroup("slow"),
        lambda sc: sc.cancelJobsWithTag("tag"),
        lambda sc: sc.cancelAllJobs(),
    ],
)
def test_cancelling_ends_only_the_jobs_named(sc, tally, cancel):
    def hang(_):
        tally.add("began")
        threading.Event().wait()

    def run():
        sc.addJobTag("tag")
        sc.range(1, numSlices=1).map(hang).collectWithJobGroup("slow", "never ends")

    tracker = sc.statusTracker()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(run)
        wait_until(tally.counts)
        sc.cancelJobGroup("other")
        sc.cancelJobsWithTag("other")
        assert sc.range(3).count() == 3
        running, stages = tracker.getActiveJobsIds(), tracker.getActiveStageIds()
        cancel(sc)
        with pytest.raises(JobError, match="cancelled"):
            outcome.result()
    assert running == tracker.getJobIdsForGroup("slow")
    assert tracker.getJobInfo(*running) == (*running, stages, "FAILED")
    assert sc.range(3).count() == 3


def test_the_tracker_remembers_finished_stages(inline):
    inline.range(6, numSlices=3).repartition(2).collect()
    tracker = inline.statusTracker()
    job = tracker.getJobInfo(*tracker.getJobIdsForGroup())
    assert job.status == "SUCCEEDED"
    assert [tracker.getStageInfo(id).numCompletedTasks for id in job.stageIds] == [3, 2]
    assert tracker.getJobInfo(99) is tracker.getStageInfo(-1) is None


def test_settings_from_the_environment_lose_to_the_scripts(monkeypatch, tmp_path):
    (tmp_path / "defaults").write_text("# note\nspark.a  1\nspark.empty\nspark.b=1\n")
    monkeypatch.setattr(settings, "system_properties", {})
    monkeypatch.setenv(
        "PYSPARK_SUBMIT_ARGS",
        "--packages a:b:1 --master=inline --name 'my job' --conf spark.b=x=y --driver-memory 9g "
        f"--conf spark.c=1 --properties-file {tmp_path}/defaults --files {tmp_path}/defaults "
        f"--conf spark.checkpoint.dir={tmp_path} pyspark-shell",
    )
    SparkContext.setSystemProperty("spark.d", "4")
    with SparkContext(conf=SparkConf().set("spark.c", 3).set("spark.serializer", "Kryo")) as sc:
        assert (sc.master, sc.appName, len(sc.listFiles)) == ("inline", "my job", 1)
        assert [sc.getConf().get(f"spark.{key}") for key in "abcd"] == ["1", "x=y", "3", "4"]
        assert sc.getCheckpointDir().startswith(str(tmp_path))


@pytest.mark.parametrize("arguments", ["--name 'open", "--master", "--conf nothing"])
def test_bad_submit_arguments(monkeypatch, arguments):
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", arguments)
    with pytest.raises(ValueError, match="PYSPARK_SUBMIT_ARGS"):
        SparkConf()


def test_a_failed_start_leaves_no_context():
    with pytest.raises(FileNotFoundError):
        SparkContext("local", pyFiles=["absent.py"])
    with pytest.raises(TypeError, match="conf=conf"):
        SparkContext(SparkConf())
    assert SparkContext.active() is None


@pytest.mark.parametrize(("master", "workers"), [("local", 1), ("local[3]", 3), ("local[2, 5]", 2)])
def test_masters(master, workers):
    with SparkContext(master) as sc:
        assert sc.defaultParallelism == workers


def test_what_needs_a_jvm_says_what_to_use(inline):
    with pytest.raises(NotImplementedError, match=r"sequenceFile needs .* textFile"):
        inline.sequenceFile("path")
    with pytest.raises(NotImplementedError, match="foreachPartition"):
        inline.range(1).saveAsNewAPIHadoopDataset(conf={})
    with pytest.raises(AttributeError, match="setLogLevel"):
        _ = inline._jvm
    waiting = inline.range(1).barrier().mapPartitions(lambda _: BarrierTaskContext.get().barrier())
    with pytest.raises(NotImplementedError, match="Split the function"):
        waiting.collect()


def test_storage_levels_print_as_in_pyspark():
    assert repr(StorageLevel.DISK_ONLY) == "StorageLevel(True, False, False, False, 1)"


def test_a_misspelt_setting_is_refused_with_the_nearest_name():
    with pytest.raises(ValueError, match=r"dstreams\.drian is not .* mean dstreams\.drain\?"):
        SparkContext("inline", conf=SparkConf().set("dstreams.drian", "true"))
    assert SparkContext.active() is None


def test_a_misspelt_setting_is_refused_on_the_command_line(launch):
    source = "from pyspark import SparkContext; SparkContext('inline'); print('ran')"
    program = launch(source, "--conf", "dstreams.ui.prot=4040")
    assert (program.finish(), program.out) == (1, "")
    assert "Did you mean dstreams.ui.port?" in program.err
