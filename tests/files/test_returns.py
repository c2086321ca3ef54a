"""Files that go away and come back, and files that are written again."""

import os
import shutil
from itertools import islice

import pytest

from dstreams.connectors.files import checksums
from dstreams.connectors.files.rotation.identity import extended_checksum
from dstreams.errors import InputError

ROWS = [f"item-{number:04},10" for number in range(1000)]
TEXT = "".join(row + "\n" for row in ROWS)


@pytest.mark.parametrize("restarts", [False, True])
def test_an_empty_folder_that_stands_in_for_a_while(job, folder, tmp_path, restarts):
    job.start()
    job.append("app.log", "a\n")
    assert job.run() == ["a"]
    job.append("app.log", "b\n")
    away = folder.rename(tmp_path / "away")
    folder.mkdir()
    assert job.run(9) == []
    if restarts:
        job.restart()
    (away / "app.log").rename(away / "app.log.1")
    (away / "app.log").write_text("c\n")
    away.replace(folder)
    assert job.run(7) == ["b", "c"]


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
@pytest.mark.parametrize("keeps_folder", [False, True])
@pytest.mark.parametrize("gap", ["none", "seen", "down"])
def test_a_folder_that_is_copied_back(job, folder, tmp_path, copy, keeps_folder, gap):
    job.start()
    job.append("small", "a\n")
    job.append("large", TEXT)
    assert job.run() == [*ROWS, "a"]
    backup = shutil.copytree(folder, tmp_path / "backup")
    if gap == "down":
        job.stop()
    for path in folder.iterdir():
        path.unlink()
    if not keeps_folder:
        folder.rmdir()
        folder.mkdir()
    if gap == "seen":
        assert job.run(9) == []
    shutil.copytree(backup, folder, copy_function=copy, dirs_exist_ok=True)
    if gap == "down":
        job.start()
    assert job.run(7) == []
    job.append("small", "b\n")
    assert job.run() == ["b"]


def test_a_poll_in_the_middle_of_copying_back(job, folder):
    job.start()
    job.append("x", TEXT)
    assert job.run() == ROWS
    shutil.rmtree(folder)
    folder.mkdir()
    with open(folder / "x", "w") as file:
        for part in "", TEXT[:4096], TEXT[4096:] + "new\n":
            assert job.run(7) == []
            file.write(part)
            file.flush()
    assert job.run() == ["new"]


@pytest.mark.parametrize("keeps_date", [False, True])
def test_an_older_backup_is_not_read_again(job, folder, keeps_date):
    job.append("x", TEXT + "last\n")
    assert job.drain() == [[*ROWS, "last"]]
    shutil.rmtree(folder)
    folder.mkdir()
    job.append("x", TEXT)
    if keeps_date:
        os.utime(folder / "x", (1, 1))
        assert job.drain() == []
    else:
        os.utime(folder / "x", (2**32, 2**32))
        with pytest.raises(InputError, match="Remove it if it is an older copy"):
            job.drain()


def test_one_file_that_is_moved_out_and_back(job, folder, tmp_path):
    job.start()
    job.append("x", "a\n")
    assert job.run() == ["a"]
    (folder / "x").rename(tmp_path / "x")
    assert job.run(9) == []
    job.append(tmp_path / "x", "b\n")
    (tmp_path / "x").rename(folder / "y")
    assert job.run() == ["b"]


@pytest.mark.parametrize("is_left_out", [False, True])
@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize("more", ["", "more\n"])
def test_a_rewrite_in_the_middle_is_read_and_a_touch_is_not(
    job, folder, is_left_out, is_down, more
):
    job.append("x", TEXT)
    job.start(newFilesOnly=is_left_out)
    assert job.run() == ([] if is_left_out else ROWS)
    os.utime(folder / "x", (1, 1))
    assert job.run(2) == []
    if is_down:
        job.stop()
    (folder / "x").write_text(edited := TEXT.replace("0500,10", "0500,99") + more)
    if is_down:
        job.start()
    assert job.run(2) == edited.split()


READERS = {
    "lines": lambda ssc, path: ssc.textFileStream(path),
    "json": lambda ssc, path: ssc.frameStream(path, "json", {"n": int}).rows(),
    "some lines": lambda ssc, path: ssc.textFileStream(path).mapPartitionsWithIndex(
        lambda index, lines: lines if index else islice(lines, 1)
    ),
}


@pytest.mark.parametrize("reader", READERS)
def test_workers_sum_what_they_read_of_a_large_file(parallel_job, folder, monkeypatch, reader):
    job, make, read_again = parallel_job, READERS[reader], []

    def counting(descriptor, checksum, start, end):
        read_again.append(end - start)
        return extended_checksum(descriptor, checksum, start, end)

    monkeypatch.setattr(checksums, "extended_checksum", counting)
    text = "".join(f'{{"n": {number}, "pad": "{"x" * 1000}"}}\n' for number in range(1200))
    for _ in range(2):
        job.append("x", text)
        assert job.drain(make=make)
    assert bool(read_again) == (reader == "some lines")
    os.utime(folder / "x", (1, 1))
    assert job.drain(make=make) == []
    (folder / "x").write_text(text + text.replace("600", "601"))
    assert job.drain(make=make)
