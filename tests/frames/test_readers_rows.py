"""Bad rows, encodings, changing columns, and JSON and Parquet as other programs write them."""

import gzip
import io
import itertools
import json
import math
import re
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from restart.lives import published
from support.streams import Job

from dstreams import sinks
from dstreams.connectors.files.formats import frame_format
from dstreams.connectors.files.formats.bad_rows import BadRows
from dstreams.connectors.files.formats.columns import loose_name
from dstreams.connectors.files.formats.json_values import near_miss_pattern
from dstreams.errors import InputError, SchemaError
from dstreams.storage.lines import Span

PAIR = {"name": str, "n": int}


@pytest.fixture
def read(tmp_path):
    """Gives the good rows, and the line of each bad one."""

    def read(name, data, schema=PAIR, step=None, folders=(), suffix="", **options):
        data = data.encode() if isinstance(data, str) else data
        (path := tmp_path / f"in{suffix}").write_bytes(data)
        form, cuts = frame_format(name, schema, **options), [0]
        for limit in range(step, len(data), step) if step else ():
            cuts.append(form.record_end(str(path), cuts[-1], limit))
        rows, bad = [], []
        for start, end in itertools.pairwise(sorted({*cuts, len(data)})):
            for chunk in form.read(Span(str(path), start, end, folders)):
                if isinstance(chunk, BadRows):
                    bad += [int(row.origin.split()[1]) for row in chunk.rows]
                else:
                    assert chunk.data.schema == form.schema
                    rows += chunk.data.rows()
        return rows, bad

    return read


def parquet(columns, metadata=None, **options):
    table = pa.table(columns, metadata=metadata)
    pq.write_table(table, file := io.BytesIO(), store_schema=bool(metadata), **options)
    return file.getvalue()


@pytest.mark.parametrize("step", [None, 7])
@pytest.mark.parametrize("bad", [b"b,x", b"b", b"b,1,2", b'"b"b,1', b'"b,1', b"\xff,1", b"b,1.5"])
def test_a_bad_csv_row_leaves_its_neighbours(read, bad, step):
    data = b'name,n\n"a\na",1\n\n%b\nc,3\n' % bad
    assert read("csv", data, step=step) == ([("a\na", 1), ("c", 3)], [5])


@pytest.mark.parametrize(
    "bad",
    [
        *(b"{", b"[]", b'{"n":"1"}', b'{"n":1.5}', b'{"name":"\xff"}', b'{"N":1}'),
        *(b'{"n":1e999999999}', b'{"n":%b}' % (b"9" * 5000), b'{"x":' + b"[" * 100_000),
    ],
    ids=lambda bad: repr(bad[:16]),
)
def test_a_bad_json_row_leaves_its_neighbours(read, bad):
    data = b'{"name":"a"}\n\n%b\n{"name":"c","n":3,"other":"\xff"}\n' % bad
    assert read("json", data) == ([("a", None), ("c", 3)], [3])


def test_a_bad_item_costs_only_the_row_that_holds_it(read):
    lists = [["2024-01-02"], None, [], ["2024-01-03", "never"], 7, ["2024-01-04"]]
    data = "".join(json.dumps({"v": {"days": days}}) + "\n" for days in lists)
    rows, bad = read("json", data, {"v": pl.Struct({"days": pl.List(pl.Date)})})
    assert [v["days"] for (v,) in rows] == [[date(2024, 1, 2)], None, [], [date(2024, 1, 4)]]
    assert bad == [4, 5]


@pytest.mark.parametrize("name", ["csv", "json"])
def test_bad_rows_throughout_a_long_file_keep_their_lines(read, name):
    line = "{},{}\n" if name == "csv" else '{{"name":"{}","n":{}}}\n'
    lines = [line.format("x" * 100, "1.5" if n % 9 == 0 else n) for n in range(25_000)]
    options = {"header": False} if name == "csv" else {}
    rows, bad = read(name, "".join(lines), step=2_300_000, **options)
    assert [n for _, n in rows] == [n for n in range(25_000) if n % 9]
    assert bad == list(range(1, 25_001, 9))


@pytest.mark.parametrize(
    ("name", "data", "record", "place"),
    [
        ("csv", b"n\n1\n300\n3\n", "300", "line 3"),
        ("json", b'{"n":1}\n{"n":300}\n{"n":3}\n', '{"n":300}', "line 2"),
        ("parquet", parquet({"n": [1, 300, 3]}), "{'n': 300}", "row 2"),
    ],
    ids=["csv", "json", "parquet"],
)
def test_bad_rows_become_dead_letters(inline, tmp_path, name, data, record, place):
    (path := tmp_path / "in").write_bytes(data)
    with Job(inline) as job:
        job.ssc.deadLetters(sinks.Files(tmp_path / "dead", "json"))
        job.ssc.frameStream(path, name, {"n": pl.Int8}).saveTo(sinks.Files(tmp_path / "o", "json"))
        job.ssc.drain()
    assert published(tmp_path / "o") == [[{"n": 1}, {"n": 3}]]
    [[letter]] = published(tmp_path / "dead")
    assert (letter["record"], letter["origin"]) == (record, f"{place} of {path}")
    assert letter["operator"].startswith("frameStream at")


@pytest.mark.parametrize("step", [None, 1, 5])
@pytest.mark.parametrize(
    ("stored", "mark", "encoding"),
    [
        ("gb18030", "", "gb18030"),
        ("utf-8", "\ufeff", "utf-8-sig"),
        ("utf-16-le", "\ufeff", "utf-16"),
        ("utf-16-be", "\ufeff", "utf-16"),
        ("utf-16-be", "", "UTF-16BE"),
        ("utf-32-le", "\ufeff", "utf-32"),
    ],
)
def test_encodings_wherever_the_file_is_cut(read, stored, mark, encoding, step):
    def rows(name, text, schema=PAIR):
        return read(name, (mark + text).encode(stored), schema, step, encoding=encoding)

    # In UTF-16, these characters hold the bytes of a line feed and a quote.
    odd = "\u0a22\u010a😀"
    assert rows("csv", f'name,n\r\n"é\n{odd}",1\r\nb,x\r\nc,3') == (
        [(f"é\n{odd}", 1), ("c", 3)],
        [4],
    )
    assert rows("json", f'{{"name":"{odd}"}}\n{{\n{{"n":3}}\n') == ([(odd, None), (None, 3)], [2])
    assert rows("text", f"{odd}\n\nb", None) == ([(odd,), ("",), ("b",)], [])


def test_bytes_that_an_encoding_lacks_are_a_bad_row(read):
    assert read("csv", b"name,n\n\x80,1\n\x81,2\n", encoding="cp1252") == ([("€", 1)], [3])


@pytest.mark.parametrize(("name", "schema"), [("csv", PAIR), ("json", PAIR), ("text", None)])
def test_utf_16_is_not_taken_for_bad_rows(read, name, schema):
    with pytest.raises(SchemaError, match="encoding='utf-16'"):
        read(name, "name,n\n".encode("utf-16"), schema, step=4)


def test_json_as_python_writes_it(read):
    row = {"n": 3.0, "x": math.inf, "name": "cut \ud83d", "other": math.nan, "l": [2.0, 1e16]}
    schema = {**PAIR, "x": float, "l": list[int]}
    assert read("json", json.dumps(row), schema) == ([("cut \ufffd", 3, math.inf, [2, 10**16])], [])


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_one_array_of_objects(read, indent):
    objects = [{"name": '],"\\' * 50, "n": n, "x": [math.nan]} for n in range(3000)]
    objects[1]["n"] = "bad"
    rows, bad = read("json", json.dumps(objects, indent=indent), step=100_000)
    assert rows == [(o["name"], o["n"]) for o in objects if o["n"] != "bad"]
    assert bad == [1 if indent is None else 9]


def test_other_whole_documents(read):
    assert read("json", "[]") == ([], [])
    assert read("json", json.dumps({"n": 1}, indent=2) + "\n", step=1) == ([(None, 1)], [])
    for broken in '[{"n":1},', '[{"n":1} {"n":2}]', '[{"n":1},{"n":', "[{}," + "[" * 100_000:
        with pytest.raises(SchemaError, match=r"line 1 of .*malformed"):
            read("json", broken)


@pytest.mark.parametrize("key", ["a_b", "aB", "_a", "a", "a b1"])
def test_the_pattern_finds_every_near_miss_and_no_exact_key(key):
    spellings = ["".join(s) for n in range(6) for s in itertools.product("aAbB1_ ", repeat=n)]
    found = pl.Series([f'"{s}":' for s in spellings]).str.contains(near_miss_pattern(key))
    assert found.to_list() == [s != key and loose_name(s) == loose_name(key) for s in spellings]


@pytest.mark.parametrize("text", ["1E+3", "1000.0", "10000000e-4"])
def test_decimals_with_exponents(read, text):
    schema, expected = {"v": pl.Decimal(6, 2)}, [(Decimal(1000),)]
    assert read("csv", f"v\n{text}\n1e-3\n1e4\n", schema) == (expected, [3, 4])
    assert read("json", f'{{"v":"{text}"}}\n{{"v":{text}}}\n', schema) == (expected * 2, [])


def test_an_older_file_lacks_a_column(read, caplog):
    schema = {"name": str, "added": int}
    assert read("csv", "name\na\n", schema) == ([("a", None)], [])
    assert read("parquet", parquet({"name": ["a"], "x": [1]}), schema) == ([("a", None)], [])
    assert len(re.findall("lack column 'added'", caplog.text)) == 2
    struct = {"v": pl.Struct({"a": pl.Int64, "b": pl.String})}
    assert read("parquet", parquet({"v": [{"a": 1}]}), struct) == ([({"a": 1, "b": None},)], [])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("csv", "other,value\n1,a\n"),
        ("json", '{"value":"a"}'),
        ("text", "a"),
        ("parquet", parquet({"value": ["a"]})),
    ],
    ids=["csv", "json", "text", "parquet"],
)
def test_folders_give_columns(read, name, data):
    folders = (("Day", "2024-01-02"), ("unused", "x"), ("n", None))
    schema = {"day": date, "value": str, "n": int}
    assert read(name, data, schema, folders=folders) == ([(date(2024, 1, 2), "a", None)], [])
    with pytest.raises(SchemaError, match="'soon' does not fit column 'day'"):
        read(name, data, schema, folders=(("day", "soon"), ("n", "1")))


def test_int96_times_keep_their_dates(read):
    times = [datetime(2024, 1, 1, 0, 0, 0, 5), datetime(9999, 12, 31), datetime(1500, 1, 1), None]
    data = parquet({"v": times, "l": [[t] for t in times]}, use_deprecated_int96_timestamps=True)
    schema = {"v": datetime, "l": list[datetime]}
    assert read("parquet", data, schema) == ([(t, [t]) for t in times], [])
    assert read("parquet", data, {"v": pl.Datetime("ns")}) == ([(times[0],), (None,)], [2, 3])


def test_early_days_in_sparks_old_calendar_are_bad_rows(read):
    days = {"v": [date(1, 1, 1), date(1600, 1, 1)]}
    data = parquet(days, {"org.apache.spark.legacyDateTime": ""})
    assert read("parquet", data, {"v": date}) == ([(date(1600, 1, 1),)], [1])


def test_parquet_maps(read):
    maps = pa.array([[("a", 1)], None, [], [("b", 300)]], pa.map_(pa.string(), pa.int32()))
    data = parquet({"v": maps})
    assert read("parquet", data, {"v": dict[str, int]})[0] == [
        (v,) for v in ({"a": 1}, None, {}, {"b": 300})
    ]
    entries = {"v": pl.List(pl.Struct({"key": pl.String, "value": pl.Int8}))}
    assert read("parquet", data, entries) == ([([{"key": "a", "value": 1}],), (None,), ([],)], [4])


def test_a_compressed_parquet_file(read):
    data = gzip.compress(parquet({"name": ["a"], "n": [1]}))
    assert read("parquet", data, suffix=".gz") == ([("a", 1)], [])


def test_limits_are_refused(read):
    with pytest.raises(InputError, match="row of over 16 MB"):
        read("csv", 'name,n\n"a,1\n' + 'b,""\n' * 3_500_000)
    deep = int
    for _ in range(33):
        deep = list[deep]
    with pytest.raises(TypeError, match="nested over 32 deep"):
        frame_format("json", {"v": deep})
