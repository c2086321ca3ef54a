"""Which files a path stands for, and how a batch names them."""

import pytest

from dstreams.storage.paths import folder_values

NAMES = ["top", "a/one", "a/b/two", "d=1/three", "d=1/h=2/four", "d=1/b/five", "_tmp/d=1/hidden"]


@pytest.fixture
def tree(folder):
    for name in NAMES:
        (path := folder / f"{name}.txt").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{path.stem}\n")
    (folder / "a" / "loop").symlink_to(folder)


@pytest.mark.usefixtures("tree")
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", "top"),
        ("**", "top one two three four five"),
        ("**/*.txt", "top one two three four five"),
        ("**.txt", "top one two three four five"),
        ("**/b/*.txt", "two five"),
        ("d=*/**/f*", "four five"),
    ],
)
def test_patterns(job, pattern, expected):
    assert sorted(job.drain(pattern)[0]) == sorted(expected.split())


@pytest.mark.usefixtures("tree")
def test_frames_come_from_partition_folders_also_from_later_ones(job, folder):
    job.start(make=lambda ssc, path: ssc.frameStream(path, "text").rows())
    assert sorted(row["value"] for row in job.run()) == ["four", "three", "top"]
    (folder / "d=2" / "h=0").mkdir(parents=True)
    job.append("d=2/h=0/x", "late\n")
    assert job.run() == [{"value": "late"}]


def test_a_folder_of_folders_is_reported(job, folder, caplog):
    (folder / "d=1").mkdir()
    job.append("d=1/x", "a\n")
    assert job.drain() == []
    assert "use ** in the path" in caplog.text


def test_folder_values():
    path = "/r=0/in/a=x%2Fy/plain/b=__HIVE_DEFAULT_PARTITION__/c=1=2/d=3.json"
    assert folder_values("/r=0/in", path) == (("a", "x/y"), ("b", None), ("c", "1=2"))


def test_a_batch_lists_its_files_as_spark_does(job, folder):
    def names(ssc, path):
        def listed(rdd):
            lines = rdd.toDebugString().decode().split("\n")[2:]
            return rdd.context.parallelize([line.split()[1] for line in lines])

        return ssc.textFileStream(path).transform(listed)

    job.append("a", "1\n")
    job.append("b", "2\n")
    assert job.drain(make=names) == [[f"file:{folder / 'a'}", f"file:{folder / 'b'}"]]


def test_a_file_that_is_not_utf8_is_named_once(parallel_job, folder, caplog):
    parallel_job.start()
    parallel_job.append("good", "é\ufffd\n")
    for _ in range(2):
        parallel_job.append("bad", b"M\xfcller\n" * 100)
        assert parallel_job.run().count("M\ufffdller") == 100
    assert [m.split()[0] for m in caplog.messages if "UTF-8" in m] == [str(folder / "bad")]
