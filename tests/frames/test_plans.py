import polars as pl
import pytest
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st
from polars import col
from polars.testing import assert_frame_equal

from dstreams.frames.plans import is_row_wise

NUMBERS = [3, 1, None, 3, 2, 9, 1, 4]
BATCH = pl.DataFrame(
    {
        "n": NUMBERS,
        "s": ["a b", "c", "a b", None, "", "d e f", "c", "g"],
        "l": [[1, 2], [], None, [3], [4, 5, 6], [1], [2, 2], [7]],
        "t": [{"x": n} for n in NUMBERS],
        "day": ["2024-01-02"] * 8,
    }
)
STATIC = pl.LazyFrame({"n": [1, 3, 3, 7], "z": [10, 30, 31, 70]})
TRICKY = 'x"];\n1 -> 2;\nhow: INNER'

ROW_WISE = {
    "identity": lambda f: f,
    "filter": lambda f: f.filter(col("n") > 1, col("s").str.contains("a")),
    "arithmetic": lambda f: f.with_columns(m=col("n") // 2 + 1, one=1),
    "select with a constant": lambda f: f.select("n", pl.lit("x")),
    "when": lambda f: f.with_columns(pl.when(col("n") > 2).then(1).otherwise(col("n"))),
    "explode": lambda f: f.explode("l"),
    "split into words": lambda f: f.select(word=col("s").str.split(" ").explode()),
    "unnest": lambda f: f.unnest("t"),
    "rename, drop, cast": lambda f: f.rename({"s": "u"}).drop("l").cast({"n": pl.Float64}),
    "drop_nulls": lambda f: f.drop_nulls(),
    "replace_strict": lambda f: f.with_columns(col("s").replace_strict({"c": 1}, default=0)),
    "is_in": lambda f: f.filter(col("n").is_in([1, 2])),
    "list sum": lambda f: f.with_columns(col("l").list.sum()),
    "list eval": lambda f: f.with_columns(col("l").list.eval(pl.element().cum_sum())),
    "struct field": lambda f: f.with_columns(col("t").struct.field("x")),
    "temporal": lambda f: f.with_columns(col("day").str.to_date("%Y-%m-%d").dt.weekday()),
    "epoch": lambda f: f.with_columns(at=pl.from_epoch("n").dt.truncate("2s")),
    "horizontal": lambda f: f.with_columns(h=pl.max_horizontal("n", 2)),
    "map_elements": lambda f: f.with_columns(col("n").map_elements(int.bit_length, pl.Int64)),
    "odd column name": lambda f: f.with_columns(col("n").alias(TRICKY)),
    "pipe": lambda f: f.lazy().pipe(lambda g: g.filter(n=3)),
    "selectors": lambda f: f.select(pl.exclude("t"), m=pl.nth(0) + 1),
    "fill with a constant": lambda f: f.fill_null(0),
    "inner join": lambda f: f.join(STATIC, on="n"),
    "left join": lambda f: f.join(STATIC.filter(col("z") > 10), on="n", how="left"),
    "join on nulls": lambda f: f.join(STATIC, on="n", nulls_equal=True),
    "semi join": lambda f: f.join(STATIC, on="n", how="semi"),
    "anti join": lambda f: f.join(STATIC, on="n", how="anti"),
    "cross join": lambda f: f.join(STATIC.select(w="z"), how="cross"),
}
WHOLE_BATCH = {
    "group_by": lambda f: f.group_by("n").len(),
    "sort": lambda f: f.sort("n"),
    "head": lambda f: f.head(3),
    "huge head": lambda f: f.head(10**9),
    "tail": lambda f: f.tail(3),
    "reverse": lambda f: f.reverse(),
    "gather_every": lambda f: f.gather_every(2),
    "unique": lambda f: f.unique("n"),
    "row index": lambda f: f.with_row_index(),
    "row number": lambda f: f.with_columns(i=pl.int_range(pl.len())),
    "len": lambda f: f.select(pl.len()),
    "len as a column": lambda f: f.with_columns(pl.len()),
    "constant only": lambda f: f.select(pl.lit(1)),
    "series": lambda f: f.with_columns(pl.Series("i", range(8))),
    "over": lambda f: f.with_columns(col("n").sum().over("s")),
    "mean in a filter": lambda f: f.filter(col("n") > col("n").mean()),
    "first in a branch": lambda f: f.select(pl.when(col("n") > 1).then(col("n").first())),
    "shift": lambda f: f.with_columns(col("n").shift()),
    "cum_sum": lambda f: f.with_columns(col("n").cum_sum()),
    "rank": lambda f: f.with_columns(col("n").rank()),
    "forward fill": lambda f: f.fill_null(strategy="forward"),
    "fill with the minimum": lambda f: f.with_columns(col("n").fill_null(strategy="min")),
    "duplicates": lambda f: f.filter(col("n").is_duplicated()),
    "is_in a column": lambda f: f.filter((col("n") + 1).is_in(col("n").implode())),
    "replace by columns": lambda f: f.select(col("n").replace(col("n"), col("n") + 1)),
    "sum in a struct": lambda f: f.select(col("t").struct.with_fields(pl.field("x").sum())),
    "inferred date format": lambda f: f.with_columns(col("day").str.to_date()),
    "seeded sample": lambda f: f.with_columns(col("l").list.sample(fraction=0.5, seed=1)),
    "columns of unequal length": lambda f: f.select(col("n").drop_nulls(), col("s").drop_nulls()),
    "map_batches": lambda f: f.with_columns(col("n").map_batches(lambda s: s.sort(), pl.Int64)),
    "frame map_batches": lambda f: f.map_batches(lambda d: d.head(1), streamable=True),
    "self join": lambda f: f.join(f.select("n"), on="n"),
    "join with a random frame": lambda f: f.join(STATIC.select(col("n").sample(2)), on="n"),
    "join with a computed frame": lambda f: f.join(STATIC.unique("n"), on="n"),
    "join with another source": lambda f: f.join(
        pl.defer(STATIC.collect, schema=STATIC.collect_schema()), on="n"
    ),
    "mask by position": lambda f: f.filter([True, False] * 4),
    "constant beside no column": lambda f: f.select(col(pl.Float32), pl.lit(1)),
    "sum in a generator": lambda f: f.with_columns(col(name).sum() for name in ["n"]),
    "row-wise after a sort": lambda f: f.sort("n").lazy().select("n"),
    "fill with the mean": lambda f: f.select("n").fill_null(col("n").mean()),
    "full join": lambda f: f.join(STATIC, on="n", how="full"),
    "right join": lambda f: f.join(STATIC, on="n", how="right"),
    "full join with an odd key": lambda f: f.join(
        STATIC.rename({"n": TRICKY}), left_on="n", right_on=TRICKY, how="full"
    ),
    "left join from the right": lambda f: STATIC.join(f, on="n", how="left"),
    "semi join from the right": lambda f: STATIC.join(f, on="n", how="semi"),
    "anti join from the right": lambda f: STATIC.join(f, on="n", how="anti"),
    "validated join": lambda f: f.join(STATIC, on="n", validate="1:m"),
    "aggregate in a join key": lambda f: f.join(STATIC, on=col("n") - col("n").min()),
    "concat": lambda f: pl.concat([f.select("n"), STATIC.select("n")]),
    "concat sideways": lambda f: pl.concat([f, STATIC.select("z")], how="horizontal"),
    "input ignored": lambda f: STATIC,
    "another source": lambda f: pl.defer(STATIC.collect, schema=STATIC.collect_schema()),
    "peeks at the batch": lambda f: f.filter(col("n") < f.collect().height),
    "collects": lambda f: f.collect().lazy(),
    "returns no frame": lambda f: None,
    "unknown column": lambda f: f.select("missing"),
}


def assert_same_in_chunks(function, size):
    chunks = [function(chunk.lazy()).collect() for chunk in BATCH.iter_slices(size)]
    assert_frame_equal(pl.concat(chunks), function(BATCH.lazy()).collect(), check_row_order=False)


@pytest.mark.parametrize("name", ROW_WISE)
def test_row_wise_functions_are_recognised(name):
    assert is_row_wise(ROW_WISE[name], BATCH.schema)
    for size in (1, 3):
        assert_same_in_chunks(ROW_WISE[name], size)


@pytest.mark.parametrize("name", WHOLE_BATCH)
def test_everything_else_needs_the_whole_batch(name):
    assert not is_row_wise(WHOLE_BATCH[name], BATCH.schema)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(sorted(ROW_WISE) * 4 + sorted(WHOLE_BATCH)), max_size=3))
def test_a_chain_judged_row_wise_gives_the_same_rows_in_chunks(names):
    def chain(frame):
        for name in names:
            frame = (ROW_WISE | WHOLE_BATCH)[name](frame)
        return frame

    assume(is_row_wise(chain, BATCH.schema))
    try:
        chain(BATCH.lazy()).collect()
    except pl.exceptions.PolarsError:
        reject()
    assert_same_in_chunks(chain, 3)


@pytest.mark.parametrize(
    ("dtype", "expression", "expected"),
    [
        (pl.Categorical(), col("k").cat.physical(), False),
        (pl.List(pl.Categorical()), col("k").to_physical(), False),
        (pl.String(), col("k").cast(pl.Categorical).to_physical(), False),
        (pl.Enum(["a"]), col("k").to_physical(), True),
        (pl.Date(), col("k").to_physical(), True),
    ],
)
def test_the_codes_of_a_categorical_need_one_process(dtype, expression, expected):
    assert is_row_wise(lambda f: f.select(expression), pl.Schema({"k": dtype})) == expected


def test_polars_still_says_what_the_judgement_asks_of_an_expression():
    def answers(expression):
        meta = expression.meta
        questions = meta.is_row_separable, meta.is_length_preserving, meta.is_scalar
        return [ask(schema=BATCH.schema) for ask in questions]

    assert answers(col("n") + 1) == [True, True, False]
    assert answers(col("l").explode()) == [True, False, False]
    assert answers(col("n").shift()) == [False, True, False]
    assert answers(col("n").sum()) == [False, False, True]
    assert answers(pl.lit(1)) == [True, False, True]
