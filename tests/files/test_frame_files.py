"""frameStream on files as people save them: whole, growing, and split across workers."""

import io
import json

import polars as pl
import pytest

from dstreams.errors import SchemaError

SCHEMA = {"name": str, "n": int}
ROWS = [{"name": 'Zoë\nsaid, "hi"; twice' if n % 3 else f"u{n}", "n": n} for n in range(12)]


def as_csv(separator=",", ending="\n", header=("name", "n"), above="", between=""):
    def field(row, column):
        value = row[column.lower()]
        return '"' + value.replace('"', '""') + '"' if isinstance(value, str) else str(value)

    rows = [separator.join(field(row, column) for column in header) for row in ROWS]
    return above + (ending + between).join([separator.join(header), *rows]) + ending


def as_json(ending="\n", order=1):
    rows = (dict(list(row.items())[::order]) for row in ROWS)
    return "".join(json.dumps(row, ensure_ascii=False) + ending for row in rows)


SAVED = {
    "csv": as_csv(),
    "csv with a BOM": "\ufeff" + as_csv(),
    "csv with CRLF": as_csv(ending="\r\n"),
    "csv with semicolons": as_csv(";"),
    "csv with empty lines": as_csv(between="\n"),
    "csv with empty rows": as_csv(between=",\n"),
    "csv with a title": as_csv(above="Visits, by name\n\n"),
    "csv in another order and case": as_csv(header=("N", "Name")),
    "csv from a spreadsheet": as_csv(";", "\r\n", ("N", "NAME"), "\ufeffVisits;\r\n", ";\r\n"),
    "json": as_json(),
    "json with a BOM and CRLF": "\ufeff" + as_json("\r\n"),
    "json with empty lines": as_json("\n\n"),
    "json in another order": as_json(order=-1),
}
saved = pytest.mark.parametrize("kind", SAVED)


def rows_of(kind):
    return lambda ssc, path: ssc.frameStream(path, kind.split()[0], SCHEMA).rows()


def test_files_split_across_workers(parallel_job, folder):
    for number, (kind, text) in enumerate(SAVED.items()):
        parallel_job.checkpoint = folder / f"checkpoint{number}"
        parallel_job.append(kind, text.rstrip())
        assert parallel_job.drain(kind, rows_of(kind)) == [ROWS], kind


@saved
@pytest.mark.parametrize("step", [1, 23])
def test_a_file_that_grows(job, kind, step):
    data = SAVED[kind].encode()
    job.start(make=rows_of(kind))
    rows = []
    for start in [*range(0, 70, step), *range(70 + -70 % step, len(data), 23)]:
        job.append("x", data[start : start + (step if start < 70 else 23)])
        rows += job.run()
    assert rows + job.run(6) == ROWS


@saved
def test_a_limit_in_records_keeps_rows_whole(job, kind):
    job.sc._conf.set("spark.streaming.receiver.maxRate", "2")
    job.append("x", SAVED[kind])
    batches = job.drain(make=rows_of(kind))
    assert [row for batch in batches for row in batch] == ROWS
    assert max(map(len, batches)) <= 3


def test_parquet_is_read_once_it_is_whole(job):
    pl.DataFrame(ROWS).write_parquet(file := io.BytesIO())
    job.start(make=rows_of("parquet"))
    job.append("x", file.getvalue()[:100])
    assert job.run(2) == []
    job.append("x", file.getvalue()[100:])
    assert job.run() == ROWS


@pytest.mark.parametrize(
    ("kind", "good", "bad", "message"),
    [
        ("csv", 'Title\nname,n\n"a\nb",1\n\n', "c,2\nd,x\ne,3\n", "line 7 of .*'x'"),
        ("csv", "name,n\r\na,1\r\n", "c,2\r\nd\r\n", "line 4 of .*1 fields"),
        ("json", '{"n": 1}\n\n', '{"n": 2}\n{"n": "x"}\n{"n": 3}', "line 4 of .*'x'"),
        ("json", '{"n": 1}\n', '{"n": 2\n', "line 2 of .*cannot be read"),
    ],
)
@pytest.mark.parametrize("is_later", [False, True])
def test_an_error_names_its_line(job, kind, good, bad, message, is_later):
    job.start(make=rows_of(kind))
    job.append("x", good)
    if is_later:
        job.run()
    job.append("x", bad)
    with pytest.raises(SchemaError, match=message):
        job.run()
