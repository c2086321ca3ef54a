"""Files that arrive, grow and are replaced."""

import gzip
import os
import shutil

import pytest
from files.rotation import save_again

from dstreams.connectors.files import table as file_table
from dstreams.errors import InputError


def test_a_file_dated_yesterday_is_read_once(job, folder, tmp_path):
    job.start()
    (tmp_path / "old").write_text("a\nb\n")
    os.utime(tmp_path / "old", (1, 1))
    (tmp_path / "old").rename(folder / "old")
    assert job.run() == ["a", "b"]
    (folder / "old").touch()
    assert job.run() == []
    job.restart()
    assert job.run(7) == []


def test_a_file_written_with_pauses_gives_whole_lines(job):
    job.start()
    job.append("x", "a\nb")
    assert job.run(3) == ["a"]
    job.append("x", "b\r")
    assert job.run(3) == []
    job.append("x", b"\n\xf0\x9f")
    assert job.run(3) == ["bb"]
    job.append("x", b"\x98\x80\n")
    assert job.run() == ["\N{GRINNING FACE}"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_last_line_without_an_end_comes_once_the_file_is_quiet(job, ending):
    job.start()
    job.append("x", "a\nb")
    assert job.run(5) == ["a"]
    assert job.run() == ["b"]
    job.append("x", f"{ending}c{ending}{ending}")
    assert job.run() == ["c", ""]


@pytest.mark.parametrize("name", ["x._COPYING_", "x.tmp", "x.part", ".x", "_x"])
def test_a_temporary_name_is_not_read(job, folder, name):
    job.start()
    job.append(name, "a\n")
    assert job.run(7) == []
    job.append(name, "b\n")
    (folder / name).rename(folder / "x")
    assert job.run(7) == ["a", "b"]


def test_files_from_before_the_first_launch_are_left_out(job, caplog):
    job.append("whole", "old\n")
    job.append("unended", "old")
    job.append("half", "old\nha")
    job.append("packed.gz", gzip.compress(b"old\n"))
    job.start()
    assert "Leaving out 4 files" in caplog.text
    assert job.run(7) == []
    job.stop()
    job.append("half", "lf\n")
    job.append("new", "while down\n")
    job.start()
    assert job.run(7) == ["half", "while down"]
    assert caplog.text.count("Leaving out") == 1


def test_existing_files_are_read_on_request(job):
    job.append("x", "a\n")
    job.start(newFilesOnly=False)
    assert job.run() == ["a"]


def test_a_drain_reads_what_existed_at_its_start(job):
    def add_more():
        job.append("b", "late\n")
        job.append("c", "late\n")

    def make(ssc, path):
        return ssc.textFileStream(path, maxFilesPerBatch=1).transform(lambda r: (add_more(), r)[1])

    job.append("a", "1")
    job.append("b", "2\n")
    assert job.drain(make=make) == [["1"], ["2"]]


def test_a_drain_of_nothing_is_an_error(job):
    with pytest.raises(FileNotFoundError, match="No file or folder matches"):
        job.drain("absent")


def test_patterns_match_files_and_folders_that_come_later(job, folder):
    job.start("{a,b}*/*.log")
    for name in ["a1", "b1", "c1", "a1/more.log"]:
        (folder / name).mkdir()
        job.append(f"{name}/x.log", f"{name}\n")
        job.append(f"{name}/x.txt", "txt\n")
    assert sorted(job.run()) == ["a1", "a1/more.log", "b1", "txt"]


def test_gzip_is_read_once_it_is_finished_and_may_gain_members(job):
    job.start()
    packed = gzip.compress(b"a\nb\n")
    job.append("x.gz", packed[:15])
    assert job.run(3) == []
    job.append("x.gz", packed[15:])
    assert job.run(7) == ["a", "b"]
    job.append("x.gz", gzip.compress(b"c\n"))
    assert job.run(7) == ["c"]


def test_a_name_need_not_be_utf8(job):
    job.start()
    job.append(os.fsdecode(b"caf\xe9 100%41"), "a\n")
    assert job.crash() == ["a"]
    job.start()
    assert job.run(2) == ["a"]
    job.restart()
    assert job.run() == []


def test_links_to_one_file_are_read_once(job, folder):
    job.start()
    job.append("a", "1\n")
    os.link(folder / "a", folder / "b")
    os.symlink("b", folder / "c")
    assert job.run() == ["1"]
    (folder / "a").unlink()
    job.append("b", "2\n")
    assert job.run(3) == ["2"]


@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize(
    ("text", "expected"), [("a\nb\n", ["b"]), ("c\nd\n", ["c", "d"]), ("a\n", [])]
)
def test_a_new_file_under_the_same_name(job, folder, is_down, text, expected):
    job.start()
    job.append("x", "a\n")
    os.utime(folder / "x", (1, 1))
    assert job.run() == ["a"]
    if is_down:
        job.stop()
    save_again(folder / "x", text)
    if is_down:
        job.start()
    assert job.run(2) == expected


@pytest.mark.parametrize("seconds", [0, 3])
def test_a_file_that_is_dropped_again_is_read_only_if_it_differs(job, folder, caplog, seconds):
    job.start()
    for number, (text, expected) in enumerate([("a\n", ["a"]), ("a\n", []), ("b\n", ["b"])]):
        job.append("x", text)
        os.utime(folder / "x", (number, number))
        assert job.run() == expected
        (folder / "x").rename(folder.parent / str(number))
        job.run(seconds)
    assert caplog.text.count("has come back") == 1


def test_a_file_overwritten_in_place_starts_again(job, folder):
    job.start()
    for text in "abc":
        (folder / "x").write_text(text + "\n")
        assert job.run() == [text]


def test_a_folder_that_is_absent_for_a_while_and_restored_is_not_read_again(job, folder, tmp_path):
    job.start()
    job.append("x", "a\n")
    assert job.run() == ["a"]
    job.stop()
    folder.rename(tmp_path / "away")
    job.start()
    assert job.run(3) == []
    shutil.copytree(tmp_path / "away", folder)
    job.append("y", "b\n")
    assert job.run() == ["b"]


def test_unread_input_that_goes_away_is_reported(job, folder, caplog):
    job.start()
    job.append("x", "a\nbcd")
    assert job.run() == ["a"]
    (folder / "x").unlink()
    assert job.run(7) == []
    assert f"{folder / 'x'} was removed, replaced or truncated with 3 bytes unread" in caplog.text


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 2)])
def test_planned_input_that_goes_away_is_an_error(job, folder, damage):
    job.start(make=job.before_reading(lambda: damage(folder / "x")))
    job.append("x", "a\nb\n")
    with pytest.raises(InputError, match="before 4 planned bytes"):
        job.run()


def test_binary_records(job):
    job.start(make=lambda ssc, path: ssc.binaryRecordsStream(path, 2))
    job.append("x", b"a\nb")
    assert job.run() == [b"a\n"]
    job.append("x", b"b\nc")
    job.append("y.gz", gzip.compress(b"ddee"))
    assert job.run(7) == [b"bb", b"\nc", b"dd", b"ee"]


def test_a_large_folder_is_checked_in_turns(job, folder, monkeypatch):
    monkeypatch.setattr(file_table, "FEW_FILES", 5)
    monkeypatch.setattr(file_table, "_TICK_NANOSECONDS", 0)
    for number in range(50):
        job.append(f"{number:02}", "old\n")
    job.start()
    looks = []
    look = file_table._status
    monkeypatch.setattr(file_table, "_status", lambda path: looks.append(path) or look(path))
    job.run()
    looks.clear()
    job.run()
    assert len(looks) <= 10
    job.append("new", "1\n")
    assert job.run() == ["1"]
    job.append("new", "2\n")
    assert job.run() == ["2"]
    for number in range(50):
        job.append(f"{number:02}", f"{number}\n")
    assert sorted(map(int, job.run(11))) == list(range(50))
