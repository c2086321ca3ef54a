"""What sinks.Files and saveAsTextFiles write."""

import csv
import io
import json
from collections import namedtuple
from datetime import date, datetime
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from restart.lives import published
from support.streams import Job

from dstreams import agg, sinks
from dstreams.errors import SchemaError
from dstreams.sql.row import Row

AWKWARD = [
    "plain",
    "",
    " padded ",
    'a "quote"',
    "a,b;c",
    "two\nlines",
    "cr\r\nlf",
    "é😀\u2028",
    "\\",
]
SCHEMA = {"id": pl.Int64, "text": pl.String, "share": pl.Float64, "ok": pl.Boolean}
ROWS = [
    *({"id": n, "text": text, "share": n / 3, "ok": n > 2} for n, text in enumerate(AWKWARD)),
    {"id": -(2**63), "text": None, "share": None, "ok": None},
]
Hit = namedtuple("Hit", "page n")


@pytest.fixture
def save(inline, tmp_path):
    """Saves one batch of rows, as frames if they have a schema, and returns the files."""

    def save(rows, format, frames=None, partitions=2, **options):
        with Job(inline) as job:
            stream = job.queue([rows], partitions)
            stream = stream.toFrames(frames) if frames else stream
            stream.saveTo(sinks.Files(tmp_path, format, **options))
            job.run(1)
        return sorted(tmp_path.glob("batch-*/*"))

    return save


def cells(paths):
    rows = []
    for path in paths:
        with path.open(newline="", encoding="utf-8") as file:
            rows += csv.DictReader(file)
    return rows


READERS = {
    "json": lambda path: pl.read_ndjson(path, schema=SCHEMA),
    "csv": lambda path: pl.read_csv(path, schema=SCHEMA),
    "parquet": pl.read_parquet,
}


@pytest.mark.parametrize("kind", ["rows", "rows with a schema", "frames"])
@pytest.mark.parametrize("format", READERS)
def test_round_trips(save, format, kind):
    has_schema = kind == "rows with a schema" or (kind, format) == ("rows", "parquet")
    paths = save(ROWS, format, kind == "frames" and SCHEMA, schema=SCHEMA if has_schema else None)
    assert [path.stem for path in paths] == ["part-00000", "part-00001"]
    assert_frame_equal(pl.concat(map(READERS[format], paths)), pl.DataFrame(ROWS, SCHEMA))


@pytest.mark.parametrize("format", READERS)
def test_frame_stream_reads_what_the_sink_wrote(save, inline, tmp_path, format):
    save(ROWS, format, SCHEMA)
    with Job(inline) as job:
        seen = job.watch_frames(job.ssc.frameStream(tmp_path / "batch-*", format, SCHEMA))
        job.ssc.drain()
    assert_frame_equal(*seen.values(), pl.DataFrame(ROWS, SCHEMA), check_row_order=False)


@pytest.mark.parametrize(
    ("rows", "frames", "text"),
    [
        (["é", b"bytes", 1, None, ("a", 1)], None, "é\nbytes\n1\nNone\n('a', 1)\n"),
        ([""], None, "\n"),
        (["a", "b"], {"value": pl.String}, "a\nb\n"),
        ([("a", 1)], {"key": pl.String, "n": pl.Int64}, "('a', 1)\n"),
    ],
)
def test_text(save, rows, frames, text):
    assert b"".join(path.read_bytes() for path in save(rows, "text", frames)) == text.encode()


def test_json_of_python_values(save, tmp_path):
    rows = [Hit("a", 1), {"big": 2**70, "on": date(2024, 1, 2), 1: {2}}, ("k", range(2)), "\udc80"]
    save(rows, "jsonl", partitions=4)
    big = {"big": 2**70, "on": "2024-01-02", "1": [2]}
    assert published(tmp_path) == [[{"page": "a", "n": 1}, big, ["k", [0, 1]], "\udc80"]]


def test_json_of_numpy_values_other_mappings_and_rows(save, tmp_path):
    values = {"text": np.str_("ab"), "n": np.int32(1), "map": MappingProxyType({"a": 1})}
    save([values, Row(a=1, b=2), Row(1, 2)], "json")
    assert published(tmp_path) == [
        [{"text": "ab", "n": 1, "map": {"a": 1}}, {"a": 1, "b": 2}, [1, 2]]
    ]


@pytest.mark.parametrize("frames", [None, {"raw": pl.Binary, "list": pl.List(pl.Binary)}])
def test_bytes_in_json_become_base64(save, tmp_path, frames):
    save([{"raw": b"\xff", "list": [b"a", None]}], "json", frames)
    assert published(tmp_path) == [[{"raw": "/w==", "list": ["YQ==", None]}]]


def test_a_lone_surrogate_does_not_change_how_its_neighbours_are_written(save, tmp_path):
    row = {"at": datetime(2024, 1, 2, 3), "tags": {"x"}, "share": float("nan")}
    save([row, {}, row, {"text": "\udc80"}], "json")
    (batch,) = published(tmp_path)
    assert batch[2] == batch[0]


@pytest.mark.parametrize("frames", [None, {"text": pl.String}, {"text": pl.Categorical}])
def test_formulas_in_csv_become_text(save, frames):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", "-1+1", "-1\n=2"]
    harmless = ["-5", "+1.5e3", "-.5", "a=b", "'quoted"]
    rows = [{"text": text} for text in formulas + harmless]
    written = [row["text"] for row in cells(save(rows, "csv", frames))]
    assert written == [f"'{text}" for text in formulas] + harmless


@pytest.mark.parametrize(("escape", "expected"), [(True, {"'=a": "'=b"}), (False, {"=a": "=b"})])
def test_escaping_covers_the_header_and_can_be_turned_off(save, escape, expected):
    assert cells(save([{"=a": "=b"}], "csv", escapeFormulas=escape)) == [expected]


def test_a_long_partition_has_one_header(save):
    rows = cells(save([(n, -n) for n in range(10_000)], "csv", partitions=1, columns=["a", "b"]))
    assert rows == [{"a": str(n), "b": str(-n)} for n in range(10_000)]


@pytest.mark.parametrize("frames", [None, {"n": pl.Int64}])
def test_a_null_in_a_csv_of_one_column_is_still_a_row(save, frames):
    paths = save([{"n": 1}, {"n": None}, {"n": 2}], "csv", frames, partitions=1)
    assert cells(paths) == [{"n": "1"}, {"n": ""}, {"n": "2"}]


@pytest.mark.parametrize("row", [("a", 1), ["a", 1], Hit("a", 1), {"n": 1, "x": 0, "page": "a"}])
def test_columns_name_or_pick_values(save, row):
    (path,) = save([row], "json", columns=["page", "n"])
    assert path.read_text() == '{"page":"a","n":1}\n'


def test_columns_pick_from_frames(save):
    (path,) = save(ROWS[:1], "csv", SCHEMA, columns=["text", "id"])
    assert path.read_text() == "text,id\nplain,0\n"


@pytest.mark.parametrize(
    ("rows", "format", "options", "message"),
    [
        ([("a", 1)], "csv", {}, "columns="),
        ([("a", 1)], "csv", {"columns": ["only"]}, "one value for each"),
        ([{"a": 1}, {"b": 1}], "csv", {}, "Only some records"),
        ([{"a": 1}], "parquet", {}, "schema"),
        ([{"a": "x"}], "parquet", {"schema": {"a": pl.Int64}}, "'x'"),
        ([object()], "json", {}, "JSON cannot hold"),
    ],
)
def test_rows_that_do_not_fit_stop_the_batch(save, tmp_path, rows, format, options, message):
    with pytest.raises((SchemaError, TypeError, ValueError), match=message):
        save(rows, format, partitions=1, **options)
    assert published(tmp_path) == []


def test_an_unknown_format_or_sink_is_refused_at_once(inline):
    with pytest.raises(ValueError, match="text, json, csv, parquet"):
        sinks.Files("out", "xml")
    with Job(inline) as job, pytest.raises(TypeError, match=r"sinks\.Files"):
        job.queue([]).saveTo("out")


@pytest.mark.parametrize("frames", [None, SCHEMA])
@pytest.mark.parametrize("format", ["text", *READERS])
def test_an_empty_batch_leaves_nothing(save, tmp_path, format, frames):
    save([], format, frames)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("format", READERS)
def test_a_sum_beyond_64_bits_is_written_whole(inline, tmp_path, format):
    with Job(inline) as job:
        frames = job.queue([[2**62] * 4]).toFrames({"n": pl.Int64})
        frames.runningAggregate(n=agg.sum("n")).saveTo(sinks.Files(tmp_path, format))
        job.run(1)
    (path,) = tmp_path.glob("*/*")
    read = {
        "json": lambda: json.loads(path.read_text())["n"],
        "csv": lambda: int(cells([path])[0]["n"]),
        "parquet": lambda: pl.read_parquet(path).item(),
    }
    assert read[format]() == 2**64


@pytest.mark.parametrize(("suffix", "ending"), [(None, ""), ("txt", ".txt")])
def test_save_as_text_files_has_sparks_layout(sc, tmp_path, suffix, ending):
    with Job(sc) as job:
        job.queue([[1, ("a", 2)], []]).saveAsTextFiles(tmp_path / "n", suffix)
        job.run(2)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"n-1000{ending}",
        f"n-2000{ending}",
    ]
    for batch in tmp_path.iterdir():
        assert sorted(p.name for p in batch.iterdir()) == ["_SUCCESS", "part-00000", "part-00001"]
    assert published(tmp_path, str) == [["1", "('a', 2)"], []]


def test_save_as_text_files_marks_a_batch_with_no_partitions(inline, tmp_path):
    with Job(inline) as job:
        job.queue([]).transform(lambda _: inline.emptyRDD()).saveAsTextFiles(tmp_path / "n")
        job.run(1)
    assert (tmp_path / "n-1000" / "_SUCCESS").exists()


def test_save_as_text_files_never_overwrites(inline, tmp_path):
    (tmp_path / "n-1000").mkdir()
    (tmp_path / "n-1000" / "part-00000").write_text("0\n")
    with Job(inline) as job:
        job.queue([[1]]).saveAsTextFiles(tmp_path / "n")
        with pytest.raises(FileExistsError, match="n-1000"):
            job.run(1)
    assert published(tmp_path) == [[0]]


@pytest.mark.parametrize("lines", [['a,"b"', "", " c\t", "=é"], ["a", None]])
def test_a_column_of_text_is_written_as_its_rows_would_be(lines):
    as_frame, as_rows = io.BytesIO(), io.BytesIO()
    sinks.Files("unused").write_part(as_frame, iter([pl.DataFrame({"line": lines})]), True)
    sinks.Files("unused").write_part(as_rows, iter(lines), False)
    assert as_frame.getvalue() == as_rows.getvalue()
