"""Frame streams against Polars over each whole batch."""

import polars as pl
import pytest
from hypothesis import given, settings
from polars.testing import assert_frame_equal
from support.streams import Job, batches_of, pairs, running_sum

from dstreams import agg
from dstreams.errors import SchemaError

SCHEMA = pl.Schema({"k": pl.String, "v": pl.Int64})
NAMES = pl.DataFrame({"k": ["a", "b", "b"], "name": ["Ann", "Bo", "Bea"]})
ROWS = [("abc"[n % 3], n % 7 - 3) for n in range(20)]
V = pl.col("v")

FUNCTIONS = {
    "filter": lambda f: f.filter(V > 0),
    "with_columns": lambda f: f.with_columns(w=V * 2),
    "explode": lambda f: f.with_columns(pl.concat_list(V, -V)).explode("v"),
    "join": lambda f: f.join(NAMES.lazy(), on="k", maintain_order="left_right"),
    "full join": lambda f: f.join(NAMES.lazy(), on="k", how="full", maintain_order="left_right"),
    "concat": lambda f: pl.concat([f, f.with_columns(-V)]).sort("k", "v"),
    "constant": lambda f: f.select(one=1),
    "sort": lambda f: f.sort("v", "k"),
    "head": lambda f: f.head(3),
    "unique": lambda f: f.unique("k", keep="first", maintain_order=True),
    "group_by": lambda f: f.group_by("k", maintain_order=True).agg(V.sum()),
    "length": lambda f: f.select(pl.len()),
    "above the mean": lambda f: f.filter(V.gt(V.mean())),
    "over": lambda f: f.with_columns(V.max().over("k")),
    "cum_sum": lambda f: f.with_columns(V.cum_sum()),
    "shift": lambda f: f.with_columns(V.shift()),
    "row index": lambda f: f.with_row_index(),
    "eager": lambda f: f.collect().reverse(),
}


def mapped(sc, batches, *functions):
    with Job(sc) as job:
        stream = job.queue(batches, 3).toFrames(SCHEMA)
        for function in functions:
            stream = stream.mapFrames(function)
        seen = job.watch_frames(stream)
        job.run(len(batches))
    return list(seen.values())


def check(sc, batches, *functions):
    for batch, frame in zip(batches, mapped(sc, batches, *functions), strict=True):
        expected = pl.LazyFrame(batch, SCHEMA, orient="row")
        for function in functions:
            expected = function(expected).lazy()
        assert_frame_equal(frame, expected.collect())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_map_frames_is_the_function_of_the_whole_batch(inline, name):
    check(inline, [ROWS, [], ROWS[:1]], FUNCTIONS[name])


CHAIN = [FUNCTIONS[name] for name in ["filter", "cum_sum", "explode", "sort", "join"]]


@settings(max_examples=15)
@given(batches_of(pairs, 3))
def test_row_wise_and_whole_batch_steps_in_a_chain(inline, batches):
    check(inline, batches, *CHAIN)


def test_a_chain_on_processes(sc):
    check(sc, [ROWS * 2000, []], *CHAIN)


def test_a_row_wise_function_keeps_the_partitions(inline):
    with Job(inline) as job:
        frames = job.queue([ROWS], 3).toFrames(SCHEMA)
        spread = job.watch(frames.mapFrames(FUNCTIONS["filter"]).rows().glom(), len)
        gathered = job.watch(frames.mapFrames(FUNCTIONS["sort"]).rows().glom(), len)
        job.run(1)
    assert (spread, gathered) == ({1: 3}, {1: 1})


def test_rows_go_to_frames_and_back(sc):
    rows = [{"k": "a", "v": n or None} for n in range(3000)]
    with Job(sc) as job:
        back = job.queue([rows, []]).toFrames(SCHEMA).rows()
        seen = job.watch(back, list)
        counts = job.watch(back.map(lambda row: (row["k"], 1)).updateStateByKey(running_sum))
        job.run(2)
    assert (seen, counts[2]) == ({1: rows, 2: []}, [("a", 3000)])


def test_a_window_of_rows_becomes_frames_only_when_it_fires(inline):
    with Job(inline) as job:
        frames = job.queue([[("a", n)] for n in range(4)]).window(2, 2).toFrames(SCHEMA)
        seen = job.watch_frames(frames.runningAggregate(total=agg.sum("v")))
        job.run(4)
    assert {number: frame.item() for number, frame in seen.items()} == {2: 1, 4: 6}


def test_an_empty_batch_is_a_frame_with_the_schema(sc):
    times = []
    with Job(sc) as job:
        frames = job.queue([]).toFrames(SCHEMA)
        frames.foreachFrame(lambda time, frame: times.append(time.timestamp()))
        plain = job.watch_frames(frames)
        totals = job.watch_frames(frames.runningAggregate(by="k", mean=agg.mean("v")))
        job.run(1)
    assert times == [1]
    assert_frame_equal(plain[1], pl.DataFrame(schema=SCHEMA))
    assert_frame_equal(totals[1], pl.DataFrame(schema={"k": pl.String, "mean": pl.Float64}))


def test_pprint_shows_the_first_rows(inline, capsys):
    with Job(inline) as job:
        job.queue([[(f"key{n}", n) for n in range(size)] for size in (5, 2, 0)], 3).toFrames(
            SCHEMA
        ).pprint(2)
        job.run(3)
    long, exact, empty = capsys.readouterr().out.split("Time: ")[1:]
    assert [word in long for word in ("key0", "key1", "key2", "...")] == [True, True, False, True]
    assert [word in exact for word in ("key1", "...")] == [True, False]
    assert "str" not in empty


def test_a_value_that_does_not_fit_is_an_error(inline):
    with pytest.raises(SchemaError, match="'v'") as caught:
        mapped(inline, [[("a", 1), ("b", "two")]])
    assert "Raised by toFrames at " in caught.value.__notes__[0]


def test_a_function_must_return_a_frame(inline):
    with pytest.raises(TypeError, match=r"mapFrames at .*test_streams.py.* must return"):
        mapped(inline, [ROWS], lambda frame: None)


def test_an_error_in_a_query_names_a_map_frames(sc):
    with pytest.raises(pl.exceptions.InvalidOperationError) as caught:
        mapped(sc, [ROWS], lambda frame: frame.select(pl.col("k").cast(pl.Int64)))
    assert "Raised by mapFrames at " in caught.value.__notes__[0]
