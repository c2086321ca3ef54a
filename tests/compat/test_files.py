"""Reading and saving files, on this machine and by URL, and piping through programs."""

import functools
import gzip
import http.server
import threading
import zipfile
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from dstreams import SparkConf, SparkContext, SparkFiles
from dstreams.errors import InputError

LINES = [f"línea {n}" for n in range(500)]


@pytest.fixture(params=["", "file://", "local://"])
def root(request, tmp_path):
    """One folder by three names. `local://` goes through fsspec."""
    return f"{request.param}{tmp_path}"


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        (None, ""),
        ("org.apache.hadoop.io.compress.BZip2Codec", ".bz2"),
        ("gzip", ".gz"),
        ("xz", ".xz"),
    ],
)
def test_text_round_trip(inline, root, tmp_path, codec, suffix):
    inline.parallelize(LINES, 2).saveAsTextFile(f"{root}/out", codec)
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["_SUCCESS", f"part-00000{suffix}", f"part-00001{suffix}"]
    for pattern in ("out", "out/*", "o*/part-0000{0,1}*"):
        assert inline.textFile(f"{root}/{pattern}", 7).collect() == LINES


def test_pickle_round_trip(sc, root):
    records = [None, (), {"a": [b"\n"]}, *range(5000)]
    sc.parallelize(records, 3).saveAsPickleFile(f"{root}/out")
    assert sc.pickleFile(f"{root}/out").collect() == records


def test_a_failed_save_leaves_nothing(inline, root, tmp_path):
    with pytest.raises(ZeroDivisionError):
        inline.parallelize([1, 0], 2).map(lambda n: 1 / n).saveAsTextFile(f"{root}/out")
    assert list(tmp_path.iterdir()) == []


def test_an_existing_folder_is_refused_unless_a_setting_allows_it(root):
    with SparkContext("inline") as sc:
        sc.range(1).saveAsTextFile(f"{root}/out")
        with pytest.raises(FileExistsError, match="Remove it"):
            sc.range(1).saveAsTextFile(f"{root}/out")
    conf = SparkConf().set("spark.hadoop.validateOutputSpecs", "false")
    with SparkContext("inline", conf=conf) as sc:
        sc.range(2).saveAsTextFile(f"{root}/out")
        assert sc.textFile(f"{root}/out").collect() == ["0", "1"]


def test_whole_files(sc, root, tmp_path):
    packed = gzip.compress(b"b\n")
    for name, data in {"a": b"\xff\r\n", "b.gz": packed, "c": b"", ".d": b"d"}.items():
        (tmp_path / name).write_bytes(data)
    texts = sc.wholeTextFiles(root)
    assert [Path(name).name for name in texts.keys().collect()] == ["a", "b.gz", "c"]
    assert texts.values().collect() == ["\ufffd\r\n", "b\n", ""]
    assert sc.binaryFiles(root).values().collect() == [b"\xff\r\n", packed, b""]


def test_binary_records(sc, root, tmp_path):
    records = [n.to_bytes(7) for n in range(1001)]
    (tmp_path / "data").write_bytes(b"".join(records))
    assert sc.binaryRecords(f"{root}/data", 7).collect() == records
    with pytest.raises(InputError, match="no whole record of 5"):
        sc.binaryRecords(f"{root}/data", 5).count()


def test_files_inside_a_zip(sc, tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("a.log", "\n".join(LINES))
        archive.writestr("b.log.gz", gzip.compress(b"last"))
    assert sc.textFile(f"zip://*.log*::{tmp_path}/logs.zip", 4).collect() == [*LINES, "last"]


def test_a_urls_host_and_user_are_kept_for_each_file(inline, tmp_path):
    class Hosted(LocalFileSystem):
        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("hosted://me@host:1").rstrip("/")

    fsspec.register_implementation("hosted", Hosted, clobber=True)
    (tmp_path / "a").write_text("text")
    folder = f"hosted://me@host:1{tmp_path}"
    assert inline.wholeTextFiles(f"{folder}/").collect() == [(f"{folder}/a", "text")]


def test_files_from_a_web_server(sc, tmp_path):
    pytest.importorskip("aiohttp")
    (tmp_path / "a.txt").write_text("\n".join(LINES))
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"last"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            assert sc.textFile(f"{site}/a.txt,{site}/b.gz?x=1,2").collect() == [*LINES, "last"]
            sc.addFile(f"{site}/a.txt?x=1")
            with pytest.raises(FileNotFoundError):
                sc.textFile(f"{site}/absent").collect()
        finally:
            server.shutdown()
    assert Path(SparkFiles.get("a.txt")).read_text().splitlines() == LINES


def test_bad_input_is_explained(inline, root, tmp_path):
    inline.range(9).saveAsPickleFile(tmp_path / "out")
    part = tmp_path / "out" / "part-00000"
    part.write_bytes(part.read_bytes()[:-4])
    with pytest.raises(InputError, match="cut short"):
        inline.pickleFile(f"{root}/out").collect()
    part.write_bytes(b"SEQ\x06")
    with pytest.raises(InputError, match="Hadoop sequence files"):
        inline.pickleFile(f"{root}/out").collect()
    with pytest.raises(FileNotFoundError, match="Check the path"):
        inline.textFile(f"{root}/*.absent").collect()
    with pytest.raises(ValueError, match="knows no nosuch://"):
        inline.textFile("nosuch://a").collect()
    with pytest.raises(ValueError, match="no codec snappy"):
        inline.range(1).saveAsTextFile(f"{root}/new", "snappy")


def test_pipe_carries_more_than_a_pipe_holds(sc):
    assert sc.range(100_000).pipe("cat").map(int).sum() == sum(range(100_000))


def test_pipe_runs_no_shell_and_extends_the_environment(sc):
    one = sc.range(1, numSlices=1)
    assert one.pipe("echo $HOME; *").collect() == ["$HOME; *"]
    assert len(one.pipe("printenv PATH EXTRA", {"EXTRA": "x"}).collect()) == 2


def test_pipe_ends_a_program_whose_output_is_not_wanted(sc):
    assert sc.range(1).pipe("yes", checkCode=True).take(2) == ["y", "y"]


def test_pipe_reports_failures(sc):
    with pytest.raises(RuntimeError, match="false ended with status 1"):
        sc.range(2).pipe("false", checkCode=True).collect()
    with pytest.raises(FileNotFoundError, match="pipe cannot run"):
        sc.range(2).pipe("./absent").collect()
    with pytest.raises(ZeroDivisionError):
        sc.range(2).map(lambda n: 1 / n).pipe("cat").collect()
