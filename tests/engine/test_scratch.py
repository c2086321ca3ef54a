"""A launch removes the scratch folders of dead jobs, and no others."""

import os
from pathlib import Path

import pytest

from dstreams import SparkConf, SparkContext
from dstreams.backends import scratch


def left_by_a_dead_job(root):
    folder, lock = scratch.create(str(root))
    Path(folder, "block").touch()
    os.close(lock)
    return Path(folder)


def launch(root):
    SparkContext("inline", conf=SparkConf().set("spark.local.dir", root)).stop()


def test_a_dead_jobs_folder_goes_and_a_live_ones_stays(tmp_path):
    root = tmp_path / "odd [name]"
    live, lock = scratch.create(str(root))
    left_by_a_dead_job(root)
    launch(root)
    os.close(lock)
    assert list(root.iterdir()) == [Path(live)]


def test_another_machines_folder_stays(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "uname", lambda: os.uname_result(["", "elsewhere", "", "", ""]))
        theirs = left_by_a_dead_job(tmp_path)
    launch(tmp_path)
    assert (theirs / "block").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="Needs root")
def test_another_users_folder_stays(tmp_path):
    theirs = left_by_a_dead_job(tmp_path)
    os.chown(theirs, 1, 1)
    launch(tmp_path)
    assert (theirs / "block").exists()


def test_links_and_other_names_stay(tmp_path):
    dead = left_by_a_dead_job(tmp_path)
    dead.symlink_to(dead.rename(tmp_path / "dstreams-mine"))
    launch(tmp_path)
    assert (dead / "block").exists()


def test_a_task_whose_file_is_removed_while_it_writes_begins_again(tally):
    with SparkContext("inline") as sc:
        folder = Path(sc.runtime.scratch)

        def record(n):
            if (files := list(folder.glob("*.*"))) and tally.is_first("cleaning"):
                files[0].unlink()
            return n, os.urandom(1 << 20)

        assert sc.range(24).map(record).partitionBy(1).keys().collect() == list(range(24))
