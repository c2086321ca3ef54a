"""Limits, replays and the journal."""

import gzip
import os

import pytest
from files.rotation import save_again

from dstreams.connectors.files import journal as file_journal
from dstreams.connectors.files import table as file_table
from dstreams.connectors.files.format import Lines
from dstreams.connectors.files.source import FileSource
from dstreams.errors import DamagedDataError
from dstreams.streaming.source import Amount, SourceContext


def batches(sc, folder, limit, max_files=None):
    source = FileSource(str(folder), Lines(), False, max_files)
    source.start(SourceContext(sc, f"{folder.parent}/log.", False, True, 1000, lambda: 0), None)
    plans = iter(lambda: source.plan(limit), None)
    return [(source.read(plan).collect(), source.measure(plan).bytes) for plan in plans]


def test_a_limit_in_bytes_ends_between_records(inline, folder):
    (folder / "a").write_text("1\n2\n3\nmuch too long\n")
    (folder / "b").write_text("4\n5")
    assert batches(inline, folder, Amount(5)) == [
        (["1", "2"], 4),
        (["3"], 2),
        (["much too long"], 14),
        (["4", "5"], 3),
    ]


def test_a_limit_in_records_spans_files(inline, folder):
    (folder / "a").write_text("1\n2\n3\n")
    (folder / "b").write_text("4\n5\n")
    found = [lines for lines, _ in batches(inline, folder, Amount(100, 2))]
    assert found == [["1", "2"], ["3", "4"], ["5"]]


def test_a_limit_in_files_replaces_the_one_in_bytes(inline, folder):
    for name in "abc":
        (folder / name).write_text(f"{name}\n{name}\n")
    found = ["".join(lines) for lines, _ in batches(inline, folder, Amount(1), max_files=2)]
    assert found == ["aabb", "cc"]


def test_a_gzip_over_the_limit_is_a_batch_of_its_own(inline, folder):
    (folder / "a.gz").write_bytes(gzip.compress(b"1\n" * 100))
    (folder / "b").write_text("2\n")
    found = [lines for lines, _ in batches(inline, folder, Amount(5, 2))]
    assert found == [["1"] * 100, ["2"]]


def test_a_replay_has_the_input_of_the_crashed_batch(job):
    job.start()
    job.append("x", "a\n")
    assert job.crash() == ["a"]
    job.append("x", "b\n")
    job.append("w", "c\n")
    job.start()
    assert job.crash() == ["a"]
    job.start()
    assert sorted(job.run(2)) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("fix", "expected"),
    [
        (lambda path: save_again(path, "1\n2\n3\n"), [2, 3]),
        (lambda path: path.write_text("1\n3\n"), [3]),
        (lambda path: path.write_text("1\n2000\n3\n"), [2000, 3]),
        (os.unlink, []),
        (lambda path: path.rename(path.with_suffix(".bad")), []),
    ],
)
def test_a_job_goes_on_once_a_bad_file_is_fixed(job, folder, caplog, fix, expected):
    def numbers(ssc, path):
        return ssc.textFileStream(path).map(int)

    job.start("*.txt", numbers)
    job.append("x.txt", "1\n")
    assert job.run() == [1]
    job.append("x.txt", "x\n3\n")
    job.append("y.txt", "9\n")
    with pytest.raises(ValueError, match="invalid literal") as caught:
        job.run()
    assert f"line 2 of {folder / 'x.txt'}" in "".join(caught.value.__notes__)
    fix(folder / "x.txt")
    job.start("*.txt", numbers)
    assert job.run(3) == [9, *expected]
    assert "x.txt was changed or removed" in caplog.text


def journals(job):
    return list(job.checkpoint.glob("run-*/*.files-*"))


def test_the_journal_grows_with_changes_and_forgets_what_is_gone(job, folder, monkeypatch):
    monkeypatch.setattr(file_journal, "_SPARE_ROWS", 10)
    monkeypatch.setattr(file_table, "_LEAST_GONE", 0)
    for number in range(200):
        job.append(f"old{number}", "old\n")
    job.start()
    [journal] = journals(job)
    full = journal.stat().st_size
    assert [p.stat().st_size < 1000 for p in job.checkpoint.glob("run-*/manifest")] == [True]
    for turn in range(5):
        for path in folder.iterdir():
            path.unlink()
        assert job.run(2) == []
        for number in range(200):
            job.append(f"new{turn}-{number}", "new\n")
        assert job.run() == ["new"] * 200
    [journal] = journals(job)
    # The files that are there, as many that have gone, and each row at most twice.
    assert journal.stat().st_size < 4.5 * full
    job.restart()
    assert job.run() == []
    assert journals(job) != [journal]
    assert len(journals(job)) == 1


def test_a_damaged_journal_is_refused(job):
    job.start()
    job.append("x", "a\n")
    job.run()
    job.stop()
    [journal] = journals(job)
    journal.write_bytes(journal.read_bytes().replace(b"/x", b"/y"))
    with pytest.raises(DamagedDataError, match="checksum"):
        job.start()


def test_a_narrower_pattern_lets_go_of_the_other_files(job):
    job.start()
    job.append("a.log", "1\n")
    job.append("b.txt", "2\n")
    assert job.run() == ["1", "2"]
    job.restart("*.log")
    job.append("a.log", "3\n")
    job.append("b.txt", "4\n")
    assert job.run() == ["3"]
