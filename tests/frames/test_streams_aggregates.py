"""runningAggregate against Polars' group_by over all the rows so far."""

from datetime import date, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support.streams import Job, batches_of
from support.workers import kill_workers

from dstreams import agg

NAN, INF = float("nan"), float("inf")
INSTANTS = [1_698_539_400_000_000_001, 1_698_539_400_000_000_002, 1_698_543_000_000_000_001, -1]
ZONED = pl.Datetime("ns", "Europe/Berlin")


def column(values, dtype):
    return pl.Series([*values, None], dtype=dtype)


KINDS = ["count", "first", "last", "max", "mean", "min", "sum"]
NUMBERS = {
    "int8": column([127, -128, 0, 1], pl.Int8),
    "int64": column([2**63 - 1, -(2**63), 2**62, -1], pl.Int64),
    "uint64": column([2**64 - 1, 0, 1, 2**63], pl.UInt64),
    "float32": column([0.5, -0.0, NAN, 3.0], pl.Float32),
    "float64": column([0.0, -0.0, NAN, -NAN, INF, -INF, 1.5], pl.Float64),
    "decimal": column(map(Decimal, ["99999999.99", "-0.01", "1", "0"]), pl.Decimal(10, 2)),
    "wide decimal": column([Decimal("1" * 25 + ".0000000001"), Decimal(1)], pl.Decimal(38, 10)),
    "boolean": column([True, False], pl.Boolean),
}
ORDERED = NUMBERS | {
    "int128": column([2**127 - 1, -(2**127), 0], pl.Int128),
    "text": column(["", "NaN", "é", "a\0"], pl.String),
    "binary": column([b"", b"\x80\x05.", b"\xff"], pl.Binary),
    "date": column([date(1, 1, 1), date(1969, 12, 31), date(9999, 12, 31)], pl.Date),
    "time": column([time(0), time(23, 59, 59, 999_999)], pl.Time),
    "duration": column([timedelta(0), timedelta(microseconds=-1)], pl.Duration("ns")),
    "zoned": column(INSTANTS, pl.Int64).cast(ZONED),
    "categorical": column(["z", "a", "m"], pl.Categorical),
    "enum": column(["low", "high", "mid"], pl.Enum(["low", "mid", "high"])),
}
COLUMNS = ORDERED | {
    "null": column([], pl.Null),
    "list": column([[], [1, None], [2]], pl.List(pl.Int64)),
    "array": column([[1, 2], [None, 3]], pl.Array(pl.Int64, 2)),
    "struct": column([{"a": 1}, {"a": None}], pl.Struct({"a": pl.Int64})),
    "list of instants": column([INSTANTS, []], pl.List(pl.Int64)).cast(pl.List(ZONED)),
    "struct of instants": column([{"at": n} for n in INSTANTS], pl.Struct({"at": pl.Int64})).cast(
        pl.Struct({"at": ZONED})
    ),
}

# A row is two numbers, which pick its key and its value from columns of awkward ones.
picks = batches_of(st.tuples(st.integers(0, 7), st.integers(0, 7)), 5)
PICKS = {"k": pl.Int64, "v": pl.Int64}
EVERY_PICK = [[(k, k + shift) for k in range(8)] for shift in (0, 3, 1, 6, 7)]


def picking(keys, values):
    def pick(frame):
        return frame.with_columns(
            pl.col(name).map_batches(
                lambda at, source=source: source.gather(at % len(source)),
                return_dtype=source.dtype,
                is_elementwise=True,
            )
            for name, source in [("k", keys), ("v", values)]
        )

    return pick


def reference(kind, dtype):
    values = pl.col("v")
    if kind in ("sum", "mean") and not dtype.is_decimal():
        values = values.cast(pl.Float64 if dtype.is_float() else pl.Int128)
    if kind == "mean":
        return pl.when(values.count() > 0).then(values.sum().cast(pl.Float64) / values.count())
    return getattr(values, kind)()


def check(sc, batches, keys, values, kinds, by=("k",)):
    pick = picking(keys, values)
    with Job(sc) as job:
        frames = job.queue(batches).toFrames(PICKS).mapFrames(pick)
        aggregates = {kind: getattr(agg, kind)("v") for kind in kinds}
        seen = job.watch_frames(frames.runningAggregate(by=by, **aggregates))
        job.run(len(batches))
    for number, frame in seen.items():
        rows = [(*row, n == number) for n, batch in enumerate(batches[:number], 1) for row in batch]
        everything = pick(pl.LazyFrame(rows, PICKS | {"is_new": pl.Boolean}, orient="row"))
        expected = (
            everything.with_columns(all=0)
            .group_by("all", *by)
            .agg(pl.col("is_new").any(), **{kind: reference(kind, values.dtype) for kind in kinds})
            .filter("is_new")
            .drop("all", "is_new")
            .collect()
        )
        widened = [kind for kind in ("count", "sum") if kind in kinds]
        expected = expected.cast({kind: frame.schema[kind] for kind in widened})
        if by:
            frame, expected = frame.sort(by), expected.sort(by)
        assert_frame_equal(frame, expected, check_exact="mean" not in kinds)
    assert len(seen) == len(batches)


@pytest.mark.parametrize("name", [*ORDERED, "null"])
def test_keys_of_every_type(inline, name):
    check(inline, EVERY_PICK, COLUMNS[name], NUMBERS["int8"], ["count", "last"])


@pytest.mark.parametrize("name", COLUMNS)
def test_first_and_last_of_every_type(inline, name):
    for kinds in (["first"], ["first", "last", "count"]):
        check(inline, EVERY_PICK, NUMBERS["int8"], COLUMNS[name], kinds)


@pytest.mark.parametrize("name", ORDERED)
def test_min_and_max_of_every_type(inline, name):
    check(inline, EVERY_PICK, NUMBERS["int8"], ORDERED[name], ["min", "max"])


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("kind", ["sum", "mean"])
def test_sums_and_means_of_every_type(inline, name, kind):
    check(inline, EVERY_PICK, NUMBERS["int8"], NUMBERS[name], [kind])


@settings(max_examples=100)
@given(
    picks,
    st.sampled_from(list(ORDERED)),
    st.sampled_from(list(NUMBERS)),
    st.lists(st.sampled_from(KINDS), min_size=1, unique=True),
    st.sampled_from([[], ["k"], ["k", "v"]]),
)
def test_any_rows_keys_and_aggregates(inline, batches, key, value, kinds, by):
    check(inline, batches, ORDERED[key], NUMBERS[value], kinds, by)


@pytest.mark.parametrize("key", ["float64", "categorical", "zoned", "text"])
def test_keys_meet_across_processes(sc, key):
    check(sc, EVERY_PICK, ORDERED[key], NUMBERS["int64"], KINDS)


def totals(job, batches):
    frames = job.queue(batches).toFrames(PICKS)
    return frames.runningAggregate(by="k", total=agg.sum("v"))


def test_an_integer_sum_is_wide_only_while_it_must_be(sc):
    with Job(sc) as job:
        seen = job.watch_frames(totals(job, [[(0, 2**62)], [(0, 2**62), (1, 1)], [(0, -1)], []]))
        job.run(4)
    assert [f.schema["total"] for f in seen.values()] == [pl.Int64, pl.Int128, pl.Int64, pl.Int64]
    assert sorted(seen[2].rows()) == [(0, 2**63), (1, 1)]


def test_a_wide_sum_can_be_aggregated_again(sc):
    with Job(sc) as job:
        sums = totals(job, [[(0, 2**62), (0, 2**62), (1, 1)], [(1, 1)]])
        seen = job.watch_frames(sums.runningAggregate(most=agg.max("total")))
        job.run(2)
    assert [frame.item() for frame in seen.values()] == [2**63, 2**63]


def test_totals_survive_the_loss_of_every_worker(sc):
    with Job(sc) as job:
        seen = job.watch_frames(totals(job, [[(key, key) for key in range(20_000)]] * 8))
        job.run(7)
        kill_workers()
        job.run(1)
    assert sorted(seen[8].rows()) == [(key, 8 * key) for key in range(20_000)]


def test_expressions_and_any_column_names(inline):
    rows = [{"k0": "a", "row": 2, "place": 3}, {"k0": "a", "row": None, "place": 4}]
    with Job(inline) as job:
        frames = job.queue([rows, rows]).toFrames({"k0": str, "row": int, "place": int})
        seen = job.watch_frames(
            frames.runningAggregate(
                by="k0", name=agg.count(), p0=agg.sum(pl.col("row") * pl.col("place"))
            )
        )
        job.run(2)
    assert seen[2].to_dicts() == [{"k0": "a", "name": 4, "p0": 12}]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"by": "k"}, TypeError, "Name each aggregate"),
        ({"n": pl.len()}, TypeError, "dstreams.agg"),
        ({"by": "k", "k": agg.count()}, ValueError, "repeat a name"),
        ({"by": "absent", "n": agg.count()}, ValueError, "no column 'absent'"),
        ({"n": agg.sum(pl.col("v").cast(pl.String))}, TypeError, "cannot add"),
    ],
)
def test_a_wrong_aggregate_is_explained(inline, arguments, error, message):
    def run(job):
        job.watch_frames(job.queue([[(1, 1)]]).toFrames(PICKS).runningAggregate(**arguments))
        job.run(1)

    with Job(inline) as job, pytest.raises(error, match=message):
        run(job)


def last_result(sc, batches, schema, aggregate, by="k"):
    with Job(sc) as job:
        frames = job.queue(batches).toFrames(schema)
        seen = job.watch(frames.runningAggregate(by, result=aggregate).rows(), list)
        job.run(len(batches))
    return seen[len(batches)][0]["result"]


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        (pl.col("v").filter(pl.col("v") > 1), "pl.when"),
        (pl.col("v").n_unique(), "agg.distinct"),
        (pl.col("v").max(), "to agg.max"),
        (pl.len(), r"agg.count\(\)"),
        (pl.col("v").shift(), "mapWithState"),
        (pl.col("v").rank().over("k"), "mapFrames"),
        (pl.col("k").to_physical(), "mapFrames"),
        (pl.lit(pl.Series([1, 2])), "mapFrames"),
    ],
)
def test_an_expression_across_rows_is_refused(inline, expression, advice):
    with pytest.raises(ValueError, match=f"over one row(?s:.*){advice}"):
        last_result(inline, [[("a", 1)]], {"k": pl.Categorical, "v": int}, agg.sum(expression))


@pytest.mark.parametrize("by", ["k", ()])
@pytest.mark.parametrize(
    ("aggregate", "expected"),
    [
        (agg.sum(pl.lit(2) * 3), 42),
        (agg.count(pl.lit("x")), 7),
        (agg.count(pl.lit(None)), 0),
        (agg.mean(pl.lit(0.5)), 0.5),
        (agg.last(pl.lit("x")), "x"),
        (agg.sum(pl.lit(2**62)), 7 * 2**62),
    ],
)
def test_a_literal_has_its_value_in_every_row(inline, aggregate, expected, by):
    assert last_result(inline, [["a"] * 4, ["a"] * 3], {"k": str}, aggregate, by) == expected


@pytest.mark.parametrize("sizes", [[4], [1, 1, 1, 1]])
def test_a_decimal_sum_that_is_too_large_is_an_error(inline, sizes):
    batches = [[("a", Decimal(9 * 10**37))] * size for size in sizes]
    with pytest.raises(pl.exceptions.PolarsError):
        last_result(inline, batches, {"k": str, "v": pl.Decimal(38, 0)}, agg.sum("v"))
