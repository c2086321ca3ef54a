"""What sinks.Files writes, the frame readers read back the same."""

import io
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from dstreams import sinks
from dstreams.connectors.files.formats import frame_format
from dstreams.frames.schema import as_schema, frame_from_rows
from dstreams.storage.lines import Span

PARIS = ZoneInfo("Europe/Paris")
TEXT = st.text(st.sampled_from("a\"',;\t \r\n\\\0\ufeff=é😀"), max_size=4) | st.sampled_from(
    ["null", "NaN", "1"]
)
# The hour that Paris had twice in 2024, and the years when it was 9 min 21 s ahead of UTC.
INSTANTS = (
    st.datetimes(datetime(2024, 10, 27), datetime(2024, 10, 27, 2))
    | st.datetimes(datetime(1800, 1, 1), datetime(2037, 1, 1))
).map(lambda moment: moment.replace(tzinfo=UTC).astimezone(PARIS))
SCALARS = {
    pl.String(): TEXT,
    pl.Categorical(): TEXT,
    pl.Enum(["", "a"]): st.sampled_from(["", "a"]),
    pl.Binary(): st.binary(max_size=4) | st.just(b"\xfb"),
    pl.Boolean(): st.booleans(),
    pl.Int8(): st.integers(-128, 127),
    pl.Int64(): st.integers(-(2**63), 2**63 - 1),
    pl.UInt64(): st.integers(0, 2**64 - 1),
    pl.Int128(): st.integers(-(2**127), 2**127 - 1),
    pl.Float32(): st.floats(width=32),
    pl.Float64(): st.floats() | st.sampled_from([float("nan"), float("inf"), float("-inf")]),
    pl.Decimal(38, 18): st.decimals(-(10**19), 10**19, places=18),
    pl.Date(): st.dates(),
    pl.Time(): st.times(),
    pl.Datetime("us"): st.datetimes(),
    pl.Datetime("us", "Europe/Paris"): INSTANTS,
    pl.Datetime("ns", "UTC"): INSTANTS,
    pl.Duration("us"): st.timedeltas(timedelta(-(10**6)), timedelta(10**6)),
}
TYPES = [
    *SCALARS,
    *(pl.List(dtype) for dtype in SCALARS),
    pl.Struct({f"f{index}": dtype for index, dtype in enumerate(SCALARS)}),
    pl.Array(pl.Float64, 2),
    pl.List(pl.List(pl.Binary)),
    pl.Map(pl.String, pl.Float64),
    pl.Map(pl.Int64, pl.List(pl.Date)),
]


def values_of(dtype):
    if isinstance(dtype, pl.Struct):
        values = st.fixed_dictionaries({f.name: values_of(f.dtype) for f in dtype.fields})
    elif isinstance(dtype, pl.Map):
        values = st.dictionaries(SCALARS[dtype.key], values_of(dtype.value), max_size=2)
    elif isinstance(dtype, pl.Array):
        values = st.lists(values_of(dtype.inner), min_size=dtype.size, max_size=dtype.size)
    elif isinstance(dtype, pl.List):
        values = st.lists(values_of(dtype.inner), max_size=3)
    else:
        values = SCALARS[dtype]
    return st.one_of(values, st.none())


def read_back(folder, format, records, wanted, **options):
    are_frames = any(isinstance(one, pl.DataFrame) for one in records)
    sinks.Files(folder, format, **options).write_part(
        file := io.BytesIO(), iter(records), are_frames
    )
    (path := folder / "part-00000").write_bytes(file.getvalue())
    chunks = frame_format(format, wanted).read(Span(str(path), 0, file.tell()))
    return pl.concat(frame for chunk in chunks for frame in chunk)


@pytest.mark.parametrize("dtype", TYPES, ids=lambda dtype: str(dtype)[:40])
@settings(
    max_examples=8,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_every_type_in_every_format(tmp_path, dtype, data):
    schema = as_schema({"v": dtype, **data.draw(st.sampled_from([{}, {"other": str}]))})
    row = st.fixed_dictionaries({name: values_of(kind) for name, kind in schema.items()})
    rows = data.draw(st.lists(row, min_size=3, max_size=8))
    frame = frame_from_rows(rows, schema)
    for format in "csv", "json", "parquet":
        ways = [([frame], None), (rows, schema if format == "parquet" else None)]
        for records, typed in ways:
            read = read_back(tmp_path, format, records, schema, schema=typed, escapeFormulas=False)
            assert read.schema == schema
            assert repr(read.rows()) == repr(frame.rows()), format


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
def test_the_repeated_hour_keeps_both_instants(tmp_path, format):
    rows = [{"at": datetime(2024, 10, 27, 2, 30, fold=fold, tzinfo=PARIS)} for fold in (0, 1)]
    schema = {"at": pl.Datetime("us", "Europe/Paris")}
    read = read_back(tmp_path, format, rows, schema, schema=schema)
    assert read["at"].dt.epoch("s").to_list() == [row["at"].timestamp() for row in rows]


def test_only_text_keeps_its_formula_escape(tmp_path):
    row = {"x": float("-inf"), "for": -timedelta(1), "raw": b"\xfb", "on": date.min, "t": "=1"}
    schema = {name: type(value) for name, value in row.items()}
    assert read_back(tmp_path, "csv", [row], schema).to_dicts() == [{**row, "t": "'=1"}]


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
def test_half_an_emoji_does_not_stop_the_sink(tmp_path, format):
    schema = {"text": str}
    rows = [{"text": "fine"}, {"text": "cut \ud83d"}]
    read = read_back(tmp_path, format, rows, schema, schema=schema if format == "parquet" else None)
    assert read["text"].to_list() == ["fine", "cut \ufffd"]
