import gzip
import json
import shutil

import pytest

from dstreams.errors import CheckpointError, HistoryError
from dstreams.sql.errors import AnalysisException, QueryExecutionException, StreamingQueryException
from dstreams.testing.steps import crashing_after

VALUES = (
    "select * from values (1, 'a,\"b\"', 1.0e10d, timestamp'2024-01-01 01:02:03.123', 'x/y'), "
    "(2, null, null, null, null) t(id, text, number, time, part)"
)
SCHEMA = "a int, b int, _corrupt_record string"
JSON = '[{"a":1},{"a":2}]\n[]\n\n  \n3\n{"a":"x","b":1}\n'


def rows(df):
    return sorted(map(tuple, df.collect()), key=repr)


@pytest.fixture
def read(spark, tmp_path):
    def read_text(text, format, schema=None, **options):
        (tmp_path / "file").write_text(text)
        return spark.read.load(str(tmp_path / "file"), format, schema, **options)

    return read_text


@pytest.mark.parametrize("format", ["json", "csv", "parquet"])
def test_what_is_written_is_read_back(spark, tmp_path, format):
    df, out = spark.sql(VALUES), str(tmp_path / "out")
    df.write.partitionBy("part").option("header", True).save(out, format)
    names = ["_SUCCESS", "part=__HIVE_DEFAULT_PARTITION__", "part=x%2Fy"]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == names
    back = spark.read.load(out, format, df.schema, header=True)
    assert rows(back) == rows(df)
    assert (back.count(), rows(back.select("part"))) == (2, [("x/y",), (None,)])


def test_parquet_keeps_nested_types(spark, tmp_path):
    df = spark.sql("select map('a', array(1)) m, named_struct('d', 1.50) s, date'2024-01-01' d")
    df.write.parquet(str(tmp_path / "out"))
    back = spark.read.parquet(str(tmp_path / "out"))
    assert (back.dtypes, back.collect()) == (df.dtypes, df.collect())


def test_modes_of_writing(spark, tmp_path):
    out = str(tmp_path / "out")
    spark.range(2).write.parquet(out)
    with pytest.raises(AnalysisException, match="exists"):
        spark.range(2).write.parquet(out)
    spark.range(5).write.parquet(out, mode="ignore")
    spark.range(1).write.parquet(out, mode="append")
    with pytest.raises(QueryExecutionException):
        spark.read.parquet(out).selectExpr("1 div id").write.parquet(out, mode="overwrite")
    spark.read.parquet(out).selectExpr("id + 1 as id").write.parquet(out, mode="overwrite")
    assert rows(spark.read.parquet(out)) == [(1,), (1,), (2,)]
    spark.range(0).write.parquet(out, mode="overwrite")
    assert (spark.read.parquet(out).columns, spark.read.parquet(out).count()) == (["id"], 0)


def test_malformed_json_by_mode(read):
    good = [(1, None, None), (2, None, None)]
    bad = [(None, 1, '{"a":"x","b":1}'), (None, None, "3")]
    assert rows(read(JSON, "json", SCHEMA)) == good + bad
    assert rows(read(JSON, "json", SCHEMA, mode="DROPMALFORMED")) == good
    with pytest.raises(QueryExecutionException, match=r"'3' in .* FAILFAST"):
        read(JSON, "json", SCHEMA, mode="FAILFAST").collect()


def test_malformed_csv_by_mode(read):
    text = "a,b\n1,2\n\n  \n3\nx,4\n"
    expected = [(1, 2, None), (3, None, "3"), (None, 4, "x,4")]
    assert rows(read(text, "csv", SCHEMA, header=True)) == expected
    dropping = read(text, "csv", SCHEMA, header=True, mode="dropMalformed")
    assert rows(dropping) == expected[:1]
    # As in Spark, only the columns in use are judged.
    assert rows(dropping.select("b")) == [(2,), (4,), (None,)]


def test_records_of_several_lines(read):
    assert rows(read('1,"a\nb"\n2,c"d\n', "csv", multiLine=True)) == [("1", "a\nb"), ("2", 'c"d')]
    assert rows(read('[{"a":\n1},\n{"a": 2}]', "json", multiLine=True)) == [(1,), (2,)]


def test_schemas_are_inferred_as_in_spark(read):
    text = '{"a":1,"b":{},"c":[],"d":null,"e":"","g":[1,"x"],"h":100000000000000000000}'
    text += '\n{"e":1,"h":1.5}'
    expected = "struct<a:bigint,c:array<string>,d:string,e:bigint,g:array<string>,h:double>"
    assert read(text, "json").schema.simpleString() == expected
    text = "1,1.5,true,2024-01-01,2024-01-01 10:00:00,9999999999,x,,99999999999999999999, 1\n"
    kinds = "int double boolean date timestamp bigint string string decimal(20,0) double"
    assert [kind for _, kind in read(text, "csv", inferSchema=True).dtypes] == kinds.split()
    assert read("a,A,,b\n", "csv", header=True).columns == ["a0", "A1", "_c2", "b"]


def copy_of(spark, inbox, out):
    lines = spark.readStream.option("maxFilesPerTrigger", 1).text(str(inbox))
    keyed = lines.selectExpr("value", "length(value) as size")
    return keyed.writeStream.format("json").partitionBy("size").option("path", str(out))


@pytest.mark.parametrize("step", ["plan", "compute", "manifest", "publish"])
def test_files_are_written_once_through_a_crash(spark, inbox, drain, tmp_path, step):
    (inbox / "a").write_text("a\nbb\n")
    drain(copy_of(spark, inbox, tmp_path / "out"))
    (inbox / "b").write_text("c\ndd\n")
    with crashing_after(step, when=lambda: spark.streams.active):
        try:
            drain(copy_of(spark, inbox, tmp_path / "out"))
        except StreamingQueryException as error:
            raise error.__cause__ from None
    drain(copy_of(spark, inbox, tmp_path / "out"))
    assert rows(spark.read.json(str(tmp_path / "out"))) == [
        ("a", 1),
        ("bb", 2),
        ("c", 1),
        ("dd", 2),
    ]


def test_a_restored_checkpoint_is_refused(spark, inbox, drain, tmp_path):
    for name in "ab":
        (inbox / name).write_text(f"{name}\n")
        drain(copy_of(spark, inbox, tmp_path / "out"))
        shutil.copytree(tmp_path / "checkpoint", tmp_path / f"after-{name}")
    with pytest.raises(HistoryError):
        drain(copy_of(spark, inbox, tmp_path / "out"), "after-a")


def test_sparks_log_of_a_folder_is_followed_and_continued(spark, inbox, drain, tmp_path):
    out = tmp_path / "out"
    (log := out / "_spark_metadata").mkdir(parents=True)
    (out / "size=1").mkdir()
    for name in ("committed", "failed"):
        (out / "size=1" / name).write_text(json.dumps({"value": name}))
    (log / "8").write_text("v1\n" + json.dumps({"path": f"file://{out}/size=1/committed"}))
    (inbox / "a").write_text("a\n")
    drain(copy_of(spark, inbox, out))
    assert rows(spark.read.json(str(out))) == [("a", 1), ("committed", 1)]
    assert len((log / "9.compact").read_text().splitlines()) == 3


def test_sparks_checkpoint_of_files_is_refused(spark, inbox, drain, tmp_path):
    (tmp_path / "checkpoint" / "offsets").mkdir(parents=True)
    for _ in range(2):
        with pytest.raises(CheckpointError, match=r"Spark wrote .* new checkpointLocation"):
            drain(spark.readStream.text(str(inbox)).writeStream.format("noop"))


@pytest.mark.parametrize("text", ["plain", "é/", "", " a", "#", "a,b", 'a"', "\x1f", "a\nb", None])
def test_lines_are_those_of_to_json_and_to_csv(spark, tmp_path, text):
    df = spark.createDataFrame([(text, -1, True)], "s string, n int, b boolean")
    for format in ("json", "csv"):
        df.write.save(str(tmp_path / format), format, compression="gzip")
        (part,) = (tmp_path / format).glob("part-*.gz")
        line = df.selectExpr(f"to_{format}(struct(*))").first()[0]
        assert gzip.decompress(part.read_bytes()).decode() == f"{line}\n"


@pytest.mark.parametrize(
    "line",
    [
        '{"a": 3000000000}',
        '{"a": 1}{"a": 2}\n',
        '{"a":\n1}',
        '{"a": "1", "s": {"t": 5, "d": "NaN"}}',
        '{"s": {"t": "2024-01-01 10:00", "d": 1}}',
        '{"s": {"t": "never"}}',
        '{"s": null, "a": 1, "a": 2}\r',
        "null",
    ],
)
def test_a_block_of_json_is_read_as_its_lines_are(spark, read, line):
    text, schema = f'{{"a": 0, "s": {{}}}}\n{line}\n', "a int, s struct<t: timestamp, d: double>"
    by_line = spark.read.json(spark.sparkContext.parallelize(text.split("\n"), 1), schema)
    assert repr(read(text, "json", schema).collect()) == repr(by_line.collect())
