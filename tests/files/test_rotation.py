"""Logs that are rotated: each line once, whenever that happens."""

import gzip
import os
import random
import shutil

import pytest
from files.rotation import WAYS, by_copy, by_copy_and_gzip, by_rename, compress

ways = pytest.mark.parametrize("rotate", WAYS)
patterns = pytest.mark.parametrize("pattern", ["", "app.log", "*.log"])


@ways
@patterns
@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize("target", ["app.log.1", "app-2024-01-31.log"])
def test_the_unread_tail_is_read(job, folder, caplog, rotate, pattern, is_down, target):
    job.append("app.log", "")
    job.start(pattern, newFilesOnly=False)
    job.append("app.log", "a\n")
    assert job.run() == ["a"]
    if is_down:
        job.stop()
    job.append("app.log", "b\n")
    rotate(folder / "app.log", folder / target)
    job.append("app.log", "c\nd\ne\n")
    if is_down:
        job.start(pattern)
    assert sorted(job.run(7)) == ["b", "c", "d", "e"]
    job.restart(pattern)
    assert job.run(7) == []
    assert caplog.text == ""


@ways
@patterns
def test_rotation_between_planning_and_reading(job, folder, rotate, pattern):
    def rotate_once():
        if not list(folder.glob("app.log.*")):
            rotate(folder / "app.log", folder / "app.log.1")
            job.append("app.log", "c\nd\ne\n")

    job.start(pattern, make=job.before_reading(rotate_once))
    job.append("app.log", "a\nb\n")
    assert job.run() == ["a", "b"]
    assert job.run(7) == ["c", "d", "e"]


def test_truncation_in_the_middle_of_reading(job, folder):
    lines = [f"{number:099}" for number in range(5000)]

    def rotate_at_first(line):
        if line == lines[0]:
            by_copy(folder / "app.log", folder / "app.log.1")
            with open(folder / "app.log", "w") as file:
                file.write("new\n" * 200_000)
        return line

    job.start(make=lambda ssc, path: ssc.textFileStream(path).map(rotate_at_first))
    job.append("app.log", "\n".join(lines) + "\n")
    assert job.run() == lines
    assert job.run(7) == ["new"] * 200_000


@ways
@patterns
def test_rotation_between_a_crash_and_its_replay(job, folder, rotate, pattern):
    job.start(pattern)
    job.append("app.log", "a\n")
    assert job.run() == ["a"]
    job.append("app.log", "b\n")
    assert job.crash() == ["b"]
    job.append("app.log", "c\n")
    rotate(folder / "app.log", folder / "app.log.1")
    job.append("app.log", "d\n")
    job.start(pattern)
    assert job.crash() == ["b"]
    job.start(pattern)
    assert sorted(job.run(8)) == ["b", "c", "d"]


def test_a_writer_goes_on_in_the_renamed_file(job, folder):
    job.start("app.log")
    job.append("app.log", "a\nb")
    assert job.run() == ["a"]
    by_rename(folder / "app.log", folder / "app.log.1")
    assert job.run() == []
    job.append("app.log.1", "b\n")
    job.append("app.log", "c\n")
    assert job.run() == ["bb", "c"]


@pytest.mark.parametrize("late", ["", "late\n"])
def test_a_poll_between_copy_and_truncation(job, folder, late):
    job.start()
    job.append("app.log", "a\n")
    assert job.run() == ["a"]
    shutil.copyfile(folder / "app.log", folder / "app.log.1")
    job.append("app.log", late)
    assert job.run(2) == late.split()
    os.truncate(folder / "app.log", 0)
    job.append("app.log", "b\n")
    assert job.run(7) == ["b"]


def test_a_poll_in_the_middle_of_compression(job, folder):
    job.start()
    job.append("app.log.1", "a\n")
    assert job.run() == ["a"]
    packed = gzip.compress(b"a\n")
    job.append("app.log.1.gz", packed[:12])
    assert job.run(2) == []
    job.append("app.log.1.gz", packed[12:])
    (folder / "app.log.1").unlink()
    assert job.run(7) == []


def test_equal_files_with_numbered_names_are_each_read(job, folder):
    job.start()
    for number in range(3):
        job.append(f"part-{number}", "a\n")
        assert job.run() == ["a"]
        (folder / f"part-{number}").unlink()


@ways
@patterns
@pytest.mark.parametrize("is_down", [False, True])
def test_several_rotations_between_two_looks(job, folder, rotate, pattern, is_down):
    job.append("app.log.20200101", "before the job\n")
    os.utime(folder / "app.log.20200101", (1, 1))
    job.start(pattern)
    job.append("app.log", "mon\n")
    assert job.run() == ["mon"]
    if is_down:
        job.stop()
    for number, day in enumerate(["mon night", "tue", "wed"]):
        job.append("app.log", f"{day}\n")
        rotate(folder / "app.log", folder / f"app.log.{3 - number}")
    job.append("app.log", "thu\n")
    if is_down:
        job.start(pattern)
    assert sorted(job.run(7)) == ["mon night", "thu", "tue", "wed"]
    job.restart(pattern)
    assert job.run(7) == []


def test_rotations_that_outlive_the_file_that_was_read(job, folder):
    job.append("app.log", "mon\n")
    os.utime(folder / "app.log", (1, 1))
    assert job.drain("app.log") == [["mon"]]
    (folder / "app.log").unlink()
    for name in ["app.log.1", "app-2024.log", "app.log"]:
        job.append(name, f"{name}\n")
    assert job.drain("app.log") == [["app.log.1", "app.log"]]


@ways
@pytest.mark.parametrize("when", ["up", "down", "planned"])
def test_rotation_behind_a_link(job, folder, tmp_path, rotate, when):
    (real := tmp_path / "0.log").touch()
    (folder / "web.log").symlink_to(real)
    steps = []

    def turn():
        rotate(real, tmp_path / "0.log.1")
        job.append(real, "c\n")

    job.start("*.log", job.before_reading(lambda: steps and steps.pop()()))
    job.append(real, "a\n")
    assert job.run() == ["a"]
    job.append(real, "b\n")
    if when == "down":
        job.stop()
    steps.append(turn) if when == "planned" else turn()
    if when == "down":
        job.start("*.log", job.before_reading(lambda: None))
    assert sorted(job.run(8)) == ["b", "c"]


def test_a_link_that_is_pointed_at_the_next_file(job, folder, tmp_path):
    job.append(tmp_path / "first", "a\n")
    (folder / "current").symlink_to(tmp_path / "first")
    assert job.drain() == [["a"]]
    job.append(tmp_path / "first", "b\n")
    job.append(tmp_path / "second", "c\n")
    (folder / "current").unlink()
    (folder / "current").symlink_to(tmp_path / "second")
    assert job.drain() == [["b", "c"]]


@pytest.mark.parametrize("rotate", [by_copy, by_copy_and_gzip])
@pytest.mark.parametrize("seconds", [0, 1])
def test_the_hole_that_truncation_leaves_is_no_data(job, folder, rotate, seconds):
    job.start("app.log")
    with open(folder / "app.log", "wb", buffering=0) as writer:
        writer.write(b"a\n")
        read = job.run()
        for number, line in enumerate([b"b\n", b"c\0\n", b"d\n"]):
            rotate(folder / "app.log", folder / f"app.log.{3 - number}")
            read += job.run(seconds)
            writer.write(line)
            read += job.run(7)
    assert read == ["a", "b", "c\0", "d"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DSTREAMS_TEST_SEEDS", 25))))
def test_every_line_once_whatever_happens(job, folder, caplog, seed):
    """The model is a list of the lines written."""
    dice = random.Random(seed)
    logs = ["a.log", "b.log"]
    written, read, unended = [], [], {}
    must_repeat = None
    is_up = True

    def end_lines():
        for name in list(unended):
            job.append(name, unended.pop(name))

    def write(name):
        text = unended.pop(name, "")
        for _ in range(dice.randint(1, 3)):
            written.append(f"{len(written)} " + "x" * dice.choice([0, 5, 1500]))
            text += written[-1] + "\n"
        if dice.random() < 0.3:
            text, unended[name] = text[:-2], text[-2:]
        job.append(name, text)

    def shift(name):
        rotated = sorted(folder.glob(f"{name}.*"), key=lambda p: -int(p.name.split(".")[2]))
        for path in rotated:
            parts = path.name.split(".")
            parts[2] = str(int(parts[2]) + 1)
            path.rename(folder / ".".join(parts))

    job.start()
    batches_waited = 0
    for step in range(60):
        name = dice.choice(logs)
        action = dice.choice(
            ["write"] * 4 + ["run"] * 4 + ["rotate", "pack", "move", "stop", "crash"]
        )
        if action == "write":
            write(name)
        elif action == "rotate" and (folder / name).exists():
            end_lines()
            shift(name)
            dice.choice(WAYS)(folder / name, folder / f"{name}.1")
        elif action == "pack" and (plain := sorted(folder.glob("*.log.*[0-9]"))):
            compress(dice.choice(plain))
        elif action == "move" and (folder / name).exists():
            end_lines()
            (folder / name).rename(folder / f"moved{step}")
        elif action == "stop":
            job.stop()
            is_up = False
        elif action in ("run", "crash"):
            # A line that is left half-written for five seconds counts as finished.
            if (batches_waited := batches_waited + 1) % 2 == 0:
                end_lines()
            if not is_up:
                job.start()
            is_up = action == "run"
            records = job.run() if is_up else job.crash()
            if must_repeat is not None:
                assert records[: len(must_repeat)] == must_repeat
            must_repeat = None if is_up else records
            read += records if is_up else []
    end_lines()
    job.restart()
    assert sorted(read + job.run(8)) == sorted(written)
    assert "was changed or removed" not in caplog.text


@pytest.mark.parametrize("rotate", [by_copy, by_copy_and_gzip])
@patterns
@pytest.mark.parametrize("mode", ["ab", "wb"])
@pytest.mark.parametrize("between", ["nothing", "a batch", "a restart", "a crash"])
def test_a_line_that_truncation_cuts_is_one_record(job, folder, rotate, pattern, mode, between):
    job.start(pattern)
    with open(folder / "app.log", mode, buffering=0) as writer:
        writer.write(b"pay 1\npay")
        read = job.run()
        writer.write(b" 2\npay 12")
        rotate(folder / "app.log", folder / "app.log.1")
        if between in ("a batch", "a restart"):
            read += job.run(7)
        if between == "a restart":
            job.restart(pattern)
        writer.write(b"345\npay 7\n")
        if between == "a crash":
            job.crash()
            job.start(pattern)
        read += job.run(7)
    assert read + job.run(7) == ["pay 1", "pay 2", "pay 12345", "pay 7"]


@patterns
@pytest.mark.parametrize("looks", [False, True])
def test_lines_that_several_truncations_cut(job, folder, pattern, looks):
    with open(folder / "app.log", "ab", buffering=0) as writer:
        writer.write(b"a\nb")
        batches = job.drain(pattern)
        for number, text in enumerate([b"", b"b\nc", b"c", b"c\nd"]):
            writer.write(text)
            by_copy(folder / "app.log", folder / f"app.log.{4 - number}")
            batches += job.drain(pattern) if looks else []
    batches += job.drain(pattern)
    assert [line for batch in batches for line in batch] == ["a", "bb", "ccc", "d"]


def test_a_json_row_that_truncation_cuts(job, folder):
    job.start(make=lambda ssc, path: ssc.frameStream(path, "json", {"n": int}).rows())
    with open(folder / "app.log", "ab", buffering=0) as writer:
        writer.write(b'{"n": 1}\n{"n": 2')
        assert job.run() == [{"n": 1}]
        by_copy(folder / "app.log", folder / "app.log.1")
        writer.write(b'3}\n{"n": 4}\n')
        assert job.run() == [{"n": 23}, {"n": 4}]


def test_a_finished_file_that_is_set_aside_and_overwritten_is_not_continued(job, folder):
    job.append("report", "a\n")
    assert job.drain() == [["a"]]
    job.append("report", "b")
    by_copy(folder / "report", folder / "report.1")
    job.append("report", "c\n")
    assert job.drain() == [["b", "c"]]
