from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dstreams.errors import SchemaError
from dstreams.frames.schema import as_schema, frame_from_rows

PAIR = as_schema({"k": str, "n": int})
Reversed = namedtuple("Reversed", "n k extra")
POINT = pl.Struct({"x": pl.Int64, "tag": pl.String})


def test_python_types_become_polars_types():
    schema = as_schema({"a": int, "b": list[float], "c": datetime, "d": pl.Int8, "e": pl.Datetime})
    assert schema.dtypes() == [
        pl.Int64,
        pl.List(pl.Float64),
        pl.Datetime("us"),
        pl.Int8,
        pl.Datetime("us"),
    ]
    assert as_schema(schema) == schema


@pytest.mark.parametrize("schema", [None, {}, "a int", ["a"], {1: int}])
def test_other_things_are_not_schemas(schema):
    with pytest.raises(TypeError, match="schema"):
        as_schema(schema)


@pytest.mark.parametrize("kind", ["int", list, dict, object, pl.List, pl.Object, pl.Decimal, None])
def test_an_unusable_type_names_its_column(kind):
    with pytest.raises(TypeError, match="Column 'a'"):
        as_schema({"a": kind})


@pytest.mark.parametrize(
    "rows",
    [
        [{"n": 1, "k": "a", "extra": 0}, {"k": "b"}],
        [("a", 1), ("b", None)],
        [["a", 1], ["b", None]],
        [Reversed(1, "a", 0), Reversed(None, "b", 0)],
        [("a", 1), {"k": "b"}],
    ],
)
def test_row_shapes(rows):
    assert frame_from_rows(rows, PAIR).rows() == [("a", 1), ("b", None)]


@pytest.mark.parametrize(
    ("dtype", "rows", "values"),
    [
        (int, [1, None, (2,), [3], {"v": 4}], [1, None, 2, 3, 4]),
        (list[int], [[1], [], ([2, 3],), {"v": [4]}], [[1], [], [2, 3], [4]]),
        (POINT, [{"x": 1}, {"v": None}], [{"x": 1, "tag": None}, None]),
    ],
)
def test_one_column_takes_bare_values(dtype, rows, values):
    assert frame_from_rows(rows, as_schema({"v": dtype}))["v"].to_list() == values


@pytest.mark.parametrize("row", [("a",), ("a", 1, 2), "ab", None, namedtuple("P", "k x")("a", 1)])
def test_a_row_of_another_shape_is_refused(row):
    with pytest.raises(SchemaError, match="The row"):
        frame_from_rows([("a", 1), row], PAIR)


@pytest.mark.parametrize(
    ("dtype", "good", "bad_values"),
    [
        (pl.Int64, -(2**63), [True, 1.0, "1", 2**63]),
        (pl.UInt8, 255, [256, -1]),
        (pl.Float64, 3, [True, "1.5", 2**53 + 1, 10**400, Decimal(1)]),
        (pl.Float32, 0.5, [1e300, 2**24 + 1]),
        (pl.String, "é", [1, b"a", ["a"], "\ud800", date(2024, 1, 2)]),
        (pl.Boolean, False, [0, "true"]),
        (pl.Binary, b"a", ["a"]),
        (pl.Categorical, "a", [1]),
        (pl.Enum(["a"]), "a", ["b"]),
        (pl.Date, date(2024, 1, 2), [1, "2024-01-02", datetime(2024, 1, 2, 3)]),
        (pl.Time, time(1, 2), [time(1, tzinfo=UTC)]),
        (pl.Datetime("ms"), datetime(2024, 1, 2), [datetime(2024, 1, 2, 0, 0, 0, 1), 5]),
        (pl.Datetime("us"), datetime(1, 1, 2), [datetime(2024, 1, 2, tzinfo=UTC)]),
        (pl.Datetime("ns"), datetime(2024, 1, 2), [datetime(9999, 1, 1)]),
        (pl.Datetime("us", "Asia/Tokyo"), datetime(2024, 1, 2, tzinfo=UTC), [datetime(2024, 1, 2)]),
        (pl.Duration("ms"), timedelta(days=-1), [timedelta(microseconds=1), 1]),
        (pl.Decimal(4, 2), Decimal("1.50"), [Decimal("1.234"), 100, 1.5, Decimal("NaN")]),
        (pl.List(pl.Int64), [1, None], [[True], b"a", 1, [[1]]]),
        (pl.Array(pl.Int64, 2), [1, 2], [[1], [1, "2"]]),
        (POINT, {"x": 1, "tag": None}, [{"tag": 1}, (1, "a")]),
        (pl.List(POINT), [None, {"x": 1, "tag": "a"}], [[{"x": 1.5}]]),
    ],
)
def test_values_are_kept_exactly_or_refused(dtype, good, bad_values):
    schema = as_schema({"v": dtype})
    for values in ([], [None], [good], [None, good, good]):
        frame = frame_from_rows([(value,) for value in values], schema)
        assert (frame.schema, frame["v"].to_list()) == (schema, values)
    for bad in bad_values:
        for values in ([bad], [good, None, bad, good]):
            with pytest.raises(SchemaError, match="column 'v"):
                frame_from_rows([(value,) for value in values], schema)


def test_the_error_shows_the_value_cut_short():
    with pytest.raises(SchemaError, match=r"'xxx.*column 'n' of type Int64") as caught:
        frame_from_rows([("a", 1)] * 50 + [("b", "x" * 10_000)], PAIR)
    assert len(str(caught.value)) < 300


def nullable(values):
    return st.none() | values


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        nullable(
            st.lists(
                nullable(st.fixed_dictionaries({"a": nullable(st.lists(nullable(st.text())))}))
            )
        )
    )
)
def test_nested_values_survive(values):
    schema = as_schema({"v": pl.List(pl.Struct({"a": pl.List(pl.String)}))})
    frame = frame_from_rows([(value,) for value in values], schema)
    assert (frame.schema, frame["v"].to_list()) == (schema, values)
