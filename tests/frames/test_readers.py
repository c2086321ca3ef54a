import csv
import gzip
import io
import json
import pickle
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dstreams.connectors.files.formats import frame_format
from dstreams.errors import InputError, SchemaError
from dstreams.storage.lines import Span, read_lines

PAIR = {"name": str, "n": int}
ROWS = [("a", 1), ("b", None)]
QUICK = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def rows_of(form, path, start, end):
    frames = [frame for (frame,) in form.read(Span(str(path), start, end))]
    assert all(frame.schema == form.schema for frame in frames)
    return [row for frame in frames for row in frame.rows()]


def follow(form, path, data, step, growing):
    """Read as the file source does, `step` bytes further each time."""
    rows, start = [], 0
    for limit in range(step, len(data), step):
        path.write_bytes(data[:limit] if growing else data)
        end = form.record_end(str(path), start, limit)
        assert start <= end <= limit
        if end > start:
            rows += rows_of(form, path, start, end)
        start = end
    path.write_bytes(data)
    return rows + rows_of(form, path, start, len(data))


@pytest.fixture
def read(tmp_path):
    def read(name, data, schema=PAIR, suffix="", **options):
        path = tmp_path / f"in[1].{name}{suffix}"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        form = pickle.loads(pickle.dumps(frame_format(name, schema, **options)))
        return rows_of(form, path, 0, path.stat().st_size)

    return read


def parquet(frame, **options):
    file = io.BytesIO()
    frame.write_parquet(file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "schema", "options", "message"),
    [
        ("xml", PAIR, {}, "Unknown format 'xml'.*parquet"),
        ("csv", PAIR, {"sep": ";"}, "no option 'sep'.*separator"),
        ("csv", PAIR, {"separator": "::"}, "one ASCII character"),
        ("csv", PAIR, {"header": "false"}, "True or False"),
        ("csv", PAIR, {"encoding": "klingon"}, "Unknown encoding"),
        ("json", PAIR, {"encoding": "utf-7"}, "cannot be cut into lines"),
        ("parquet", None, {}, "needs a schema"),
        ("text", PAIR, {}, "one String column"),
    ],
)
def test_bad_arguments(name, schema, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        frame_format(name, schema, **options)


@pytest.mark.parametrize("name", ["json", "csv", "parquet"])
def test_an_empty_file_has_no_rows(read, name):
    assert read(name, "") == []


@pytest.mark.parametrize(
    ("name", "data"), [("jsonl", b'{"name":"a","n":1}\n{"name":"b"}'), ("csv", b"name,n\na,1\nb,")]
)
def test_compressed_files(read, name, data):
    assert read(name, gzip.compress(data), suffix=".gz") == ROWS


@QUICK
@given(
    st.lists(st.sampled_from([b"x^", b"a", b"\n", b"\r", b"\xff", b"\xef\xbb\xbf", b"\0", b'"']))
)
def test_text_gives_the_lines_of_a_row_stream(tmp_path, pieces):
    path, data = tmp_path / "in.txt", b"".join(pieces)
    rows = follow(frame_format("text"), path, data, 4, growing=True)
    assert rows == [
        (line,) for lines in read_lines(Span(str(path), 0, len(data))) for line in lines
    ]


@pytest.mark.parametrize(
    "data",
    [
        '{"n":1,"name":"a","more":[{}]}\n{"name":"b","n":null}\n',
        '\ufeff{"name":"a","n":1}\r\n\r\n  \r\n{"name":"b"}',
        '{"name":"a","n":1}\r{"name":"b"}\r',
    ],
)
def test_json_as_saved(read, data):
    assert read("json", data) == ROWS


@pytest.mark.parametrize(
    "line", ["{", "null", "7", '[{"n":1}]', "{}{}", "{},", '{"n":\n1}', '{"x":tru}']
)
def test_a_malformed_json_line_is_refused(read, line):
    with pytest.raises(SchemaError, match=r"\.json: the line"):
        read("json", f"{{}}\n{line}\n{{}}\n")


@pytest.mark.parametrize(
    ("dtype", "text", "value", "misfits"),
    [
        (int, "-5", -5, ['"1"', "1.5", "NaN", "true", "[1]", str(2**63), str(10**40)]),
        (pl.UInt8, "255", 255, ["256", "-1"]),
        (float, "2", 2.0, ['"2"', "true", str(2**53 + 1)]),
        (str, '"\\u00e9"', "é", ["1", "true", "{}"]),
        (bool, "true", True, ["1", '"true"']),
        (pl.Enum(["a"]), '"a"', "a", ['"b"']),
        (date, '"2024-01-02"', date(2024, 1, 2), ['"2024-02-30"', '""', "19724"]),
        (pl.Decimal(20, 2), "12345678901234567.89", Decimal("12345678901234567.89"), ["1.234"]),
        (pl.Decimal(5, 2), '"1.50"', Decimal("1.5"), ['"1.234"', "true"]),
        (list[date], '["2024-01-02",null]', [date(2024, 1, 2), None], ['["x"]', '"2024-01-02"']),
        (pl.Struct({"a": pl.String}), '{"b":1}', {"a": None}, ['{"a":1}', "[]"]),
    ],
)
def test_json_values(read, dtype, text, value, misfits):
    assert read("json", f'{{"v 1":{text}}}\n{{}}', {"v 1": dtype}) == [(value,), (None,)]
    for misfit in misfits:
        with pytest.raises(SchemaError, match=r"\.json: .* does not fit column 'v 1"):
            read("json", f'{{"v 1":{text}}}\n{{"v 1":{misfit}}}\n', {"v 1": dtype})


@pytest.mark.parametrize("name", ["json", "csv"])
def test_a_big_file_comes_in_several_chunks(tmp_path, name):
    rows = [("line\n" * 200, n) for n in range(9000)]
    frame, path = pl.DataFrame(rows, list(PAIR), orient="row"), tmp_path / "big"
    (frame.write_ndjson if name == "json" else frame.write_csv)(path)
    form, size = frame_format(name, PAIR), path.stat().st_size
    assert len(list(form.read(Span(str(path), 0, size)))) > 1
    middle = form.record_end(str(path), 0, size // 2)
    assert size // 2 - 2000 < middle <= size // 2
    assert rows_of(form, path, 0, middle) + rows_of(form, path, middle, size) == rows


SAVED_CSV = [
    "name,n\na,1\nb,\n",
    "\ufeffname,n\r\na,1\r\nb,",
    "name,n\ra,1\rb,\r",
    "N;other;Name\n1;x,y;a\n;;b\n",
    "name\tn\na\t 1 \nb\t\n",
    '"name"|"n"\n"a"|"1"\n"b"|""\n',
    'name, n\n"a", "1"\nb, \n',
    "\ufeffReport, March\n\nsep=,\nname,n\n\na,1.0\n,\n  \nb,\n\n",
    "name,n,\na,1,\nb,\n",
    'name,n,"a\nnote"\na,1,5" disk\nb,,"x\n""y"""\n',
]


@pytest.mark.parametrize("data", SAVED_CSV)
def test_csv_as_saved(read, tmp_path, data):
    assert read("csv", data) == ROWS
    for growing in (False, True):
        assert follow(frame_format("csv", PAIR), tmp_path / "f", data.encode(), 1, growing) == ROWS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("name,count\na,1\n", "column 'n' is not among.*name, count"),
        ("a,1\nb,2\n", "no header.*header=False"),
        ("name,n,n\na,1,2\n", "2 columns are called 'n'"),
        ("name,n\na,1\nb\n", "'b' has 1 fields, not 2"),
        ("name,n\na,1,5\n", "'a,1,5' has 3 fields"),
        ('name,n\n"a,1\nb,2\n', "unbalanced quotes"),
        ('name,n\n"a"b,1\n', "unbalanced quotes"),
        ("name,n\na,NA\n", "'NA' does not fit column 'n'.*null_values"),
        ("name,n\né,1\n".encode("cp1252"), "Save the file as UTF-8"),
        ("name,n\na,1\n".encode("utf-16"), "Save the file as UTF-8"),
    ],
)
def test_csv_errors_name_the_cause(read, data, message):
    with pytest.raises(SchemaError, match=rf"\.csv: .*{message}"):
        read("csv", data)


def test_a_wrong_header_does_not_stall_a_growing_file(tmp_path):
    (tmp_path / "f").write_text("name,count\na,1\nb")
    assert frame_format("csv", PAIR).record_end(str(tmp_path / "f"), 0, 16) == 15


def test_a_row_with_only_unused_fields_is_kept(read):
    assert read("csv", "name,n,x\n,,1\n,,\n") == [(None, None)]


def test_csv_options(read):
    assert read("csv", "a:1:x\nb:NA:y\n", header=False, separator=":", null_values="NA") == ROWS
    schema = {"x": float, "day": date, "at": datetime}
    options = {"date_format": "%d/%m/%Y", "datetime_format": "%m/%d/%y %H:%M"}
    data = "x;day;at\n1,5;01/02/2024;01/02/24 03:04\n"
    assert read("csv", data, schema, decimal_comma=True, **options) == [
        (1.5, date(2024, 2, 1), datetime(2024, 1, 2, 3, 4))
    ]
    with pytest.raises(SchemaError, match=r"'1,5'.*decimal_comma"):
        read("csv", data, schema, **options)
    with pytest.raises(SchemaError, match=r"'1\.234'"):
        read("csv", "x\n1.234\n", {"x": float}, decimal_comma=True)


@pytest.mark.parametrize(
    ("dtype", "value", "spellings", "misfits"),
    [
        (pl.Int8, 7, ["7", "+7", "007", "7.0"], ["7.5", "7.000", "128", "1,000"]),
        (float, 1500.0, ["1500", "1.5e3"], ["1e400", "$5"]),
        (bool, True, ["true", "TRUE", "Yes", "1"], ["2"]),
        (pl.Decimal(4, 2), Decimal("1.5"), ["1.5", "1.500"], ["1.234", "100", "1e-9"]),
        (time, time(15, 4), ["15:04", "15:04:00", "3:04 PM"], ["25:00"]),
        (
            date,
            date(2024, 1, 2),
            ["2024-1-2", "2024/01/02", "20240102", "2 Jan 2024", "January 2, 2024"],
            ["01/02/2024", "01/02/03", "02-Jan-24", "2024-02-30", "2024-01-02 03:00", "45293"],
        ),
        (
            pl.Datetime("ms"),
            datetime(2024, 1, 2, 3, 4),
            ["2024-01-02 03:04", "2024-01-02T03:04:00.000000Z", "2024-01-02T05:04:00+02:00"],
            ["2024-01-02T03:04:00.0001", "1704164640", "01/02/2024 03:04"],
        ),
        (pl.Datetime("ns"), datetime(2024, 1, 2), ["2024-01-02"], ["9999-01-01"]),
        (
            pl.Datetime("us", "Europe/Paris"),
            datetime(2024, 1, 2, 3, tzinfo=UTC),
            ["2024-01-02 04:00:00", "2024-01-02T03:00:00Z"],
            ["2024-10-27 02:30:00", "2024-03-31 02:30:00"],
        ),
    ],
)
def test_csv_spellings(read, dtype, value, spellings, misfits):
    def file(cells):
        return "v,other\n" + "".join(f'"{cell}",x\n' for cell in cells)

    assert read("csv", file([*spellings, ""]), {"v": dtype}) == [(value,)] * len(spellings) + [
        (None,)
    ]
    for misfit in misfits:
        with pytest.raises(SchemaError) as caught:
            read("csv", file([spellings[0], misfit]), {"v": dtype})
        assert f"{misfit!r} does not fit column 'v'" in str(caught.value)


CELLS = st.text('x^",;\n\r é', max_size=5)
QUOTED = CELLS.map(lambda cell: '"' + cell.replace('"', '""') + '"')
BARE = st.text('x" ', max_size=4).filter(lambda cell: not cell.startswith('"'))


@QUICK
@given(
    st.lists(st.tuples(QUOTED | BARE, QUOTED | BARE), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 30),
)
def test_csv_agrees_with_the_standard_library_wherever_it_is_cut(tmp_path, rows, ending, step):
    text = ending.join(",".join(row) for row in [("a", "b"), *rows])
    parsed = list(csv.reader(io.StringIO(text, newline="")))[1:]
    expected = [
        tuple(cell if written else None for cell, written in zip(cells, row, strict=True))
        for cells, row in zip(parsed, rows, strict=True)
        if "".join(row).strip()
    ]
    form = frame_format("csv", {"a": str, "b": str})
    assert follow(form, tmp_path / "f", text.encode(), step, growing=True) == expected


def test_json_keys_may_be_escaped(read):
    assert read("json", json.dumps({"é/": 1}).replace("/", "\\/"), {"é/": int}) == [(1,)]


def test_json_floats_beside_decimals(read):
    schema = {"x": float, "price": pl.Decimal(4, 2)}
    assert read("json", '{"x":0.1,"price":0.1}', schema) == [(0.1, Decimal("0.1"))]
    with pytest.raises(SchemaError, match="column 'x'"):
        read("json", '{"x":1e400}', schema)


def test_json_is_followed_as_it_grows(tmp_path):
    data = "".join(json.dumps({"name": name, "n": n}) + "\r\n" for name, n in ROWS).encode()
    assert follow(frame_format("json", PAIR), tmp_path / "f", data, 1, growing=True) == ROWS


@pytest.mark.parametrize("growing", [False, True])
def test_parquet_spans_cover_each_row_once(tmp_path, growing):
    draw = random.Random(1)
    frame = pl.DataFrame(
        {"n": range(500), "x": 0, "Name": [str(draw.random()) for _ in range(500)]}
    )
    data = parquet(frame, row_group_size=70)
    rows = follow(frame_format("parquet", PAIR), tmp_path / "f", data, 997, growing)
    assert rows == frame.select("Name", "n").rows()


def test_parquet_has_no_records_before_its_footer(tmp_path, read):
    data = parquet(pl.DataFrame({"name": ["a"], "n": [1]}))[:-20] + b"PAR1"
    (tmp_path / "f").write_bytes(data)
    assert frame_format("parquet", PAIR).record_end(str(tmp_path / "f"), 0, len(data)) == 0
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read("parquet", data)


@pytest.mark.parametrize(
    ("column", "dtype", "values"),
    [
        (pl.Series([1, None], dtype=pl.Int32), int, [1, None]),
        (pl.Series([1]), float, [1.0]),
        (pl.Series([None]), date, [None]),
        (pl.Series(["a"], dtype=pl.Categorical), str, ["a"]),
        (
            pl.Series([datetime(2024, 1, 2)], dtype=pl.Datetime("ns")),
            datetime,
            [datetime(2024, 1, 2)],
        ),
        (pl.Series([datetime(2024, 1, 2, tzinfo=UTC)]), datetime, [datetime(2024, 1, 2)]),
        (pl.Series([[1], [], None, [2, None]]), pl.List(pl.Int8), [[1], [], None, [2, None]]),
        (pl.Series([{"a": 1, "b": 2}, None]), pl.Struct({"b": pl.Int8}), [{"b": 2}, None]),
    ],
)
def test_parquet_types_change_without_loss(read, column, dtype, values):
    assert read("parquet", parquet(column.to_frame("v")), {"v": dtype}) == [(v,) for v in values]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([300], pl.Int8),
        ([1.5], int),
        (["1"], int),
        ([1], str),
        ([2**53 + 1], float),
        (["b"], pl.Enum(["a"])),
        ([datetime(2024, 1, 2, 0, 0, 0, 1)], pl.Datetime("ms")),
        ([datetime(2024, 1, 2)], pl.Datetime("us", "UTC")),
        ([[300]], pl.List(pl.Int8)),
        ([[1]], pl.Array(pl.Int64, 2)),
    ],
)
def test_parquet_misfits(read, values, dtype):
    with pytest.raises(SchemaError, match=r"\.parquet: .*column 'v"):
        read("parquet", parquet(pl.DataFrame({"v": values})), {"v": dtype})


def test_parquet_with_none_of_the_columns_is_an_error(read):
    with pytest.raises(SchemaError, match="column 'name' is not among"):
        read("parquet", parquet(pl.DataFrame({"other": ["a"]})))
