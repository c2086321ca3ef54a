"""The text of a layout is read exactly, whatever the user's names hold."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dstreams import agg
from dstreams.errors import CheckpointError
from dstreams.inspection.converters import record_converter, results_converter
from dstreams.operators.aggregates.aggregate import in_stored_order
from dstreams.operators.aggregates.partials import Partials
from dstreams.operators.format_1_layouts import parse, text_of
from dstreams.operators.layouts import (
    Layout,
    StoredColumn,
)

MARKS = ["a", "), ", "(", ")", "sum(", "mean(", "=", " by ", "['", "']", ", as ", "integer", "\n"]
names = st.lists(st.sampled_from(MARKS), min_size=1, max_size=4).map("".join)


def results_of(text, parts):
    return results_converter(parse("windowAggregate", text, len(parts)))(parts)


@settings(max_examples=150)
@given(
    names,
    st.dictionaries(
        names, st.tuples(st.sampled_from(["sum", "mean"]), names), min_size=1, max_size=3
    ),
)
def test_a_reading_is_right_or_refused(key, wanted):
    aggregates = {name: getattr(agg, kind)(column) for name, (kind, column) in wanted.items()}
    schema = pl.Schema(dict.fromkeys([key, *(c for _, c in wanted.values())], pl.Int64))
    partials = Partials(schema, [key], aggregates)
    assert Layout.from_notes(partials.layout.to_notes()) == partials.layout
    try:
        layout = parse("runningAggregate", text_of(partials.layout))
    except CheckpointError as error:
        assert "more than one way" in str(error)  # noqa: PT017
        return
    assert layout.keys == (StoredColumn(key, "integer"),)
    found = layout.aggregates
    for stored, (name, aggregate) in zip(found, in_stored_order(aggregates), strict=True):
        assert stored.label in (str(aggregate), f"{name}={aggregate}")
        assert (stored.kind == "mean") == (aggregate.kind == "mean")


@pytest.mark.parametrize(
    ("layout", "parts", "results"),
    [
        ("sum(a), sum(b) by [], as rows", [1], {"sum(a), sum(b)": 1}),
        ("sum(a), sum(b) by [], as rows", [1, 2], {"sum(a)": 1, "sum(b)": 2}),
        (
            "a, (b)=mean(), c=d=mean() by [], as rows",
            [(4, 2), (3, 1)],
            {"a, (b)=mean()": 2, "c=d=mean()": 3},
        ),
        ("max(x) by [y) by ['a, as b'], as string, integer", [7], {"max(x) by [y)": 7}),
    ],
)
def test_awkward_aggregates(layout, parts, results):
    assert results_of(layout, parts) == results


@pytest.mark.parametrize(
    ("kind", "text", "width"),
    [
        ("runningAggregate", "count(), mean(x) by [], as integer, integer, float, integer", 0),
        (
            "windowAggregate",
            "last(x) by ['k'], as date, string, integer, in update sessions with a gap of 5 ms",
            0,
        ),
        (
            "windowAggregate",
            "fold() by ['key'], as rows, in final windows of 10 ms every 5 ms from -2",
            1,
        ),
        ("dropDuplicates", "rows by ['key']", 0),
        ("dropDuplicates", "['a as b', 'c'] as ['datetime us', 'string']", 0),
        ("joinWithin", "rows by None, left join from -5 to 5 ms", 0),
    ],
)
def test_a_text_that_is_read_is_written_the_same(kind, text, width):
    assert text_of(parse(kind, text, width)) == text


def test_many_aggregates_are_read_at_once():
    layout = ", ".join(f"sum(c{n:03})" for n in range(100)) + " by [], as rows"
    assert list(results_of(layout, range(100)).values()) == list(range(100))


def test_awkward_columns_of_a_join():
    left = "[id as of] by [x as integer, price as listed, net as float]"
    right = "[a as string, b as string, id as of] by [x as integer]"
    layout = f"{left} and {right} by ['id as of] by [x'], inner join from -5 to 5 ms"
    of_left, of_right = (record_converter(parse("joinWithin", layout, 2, s), s) for s in (0, 1))
    assert of_left((1, 2.0)) == {"id as of] by [x": 1, "price as listed, net": 2.0}
    assert of_right(("s", 1)) == {"a as string, b": "s", "id as of] by [x": 1}
