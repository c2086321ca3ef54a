"""A record is late only if what it belongs to has closed."""

import polars as pl
import pytest
from event_time.helpers import collect, counts, timed

from dstreams import StateSpec, StreamingContext, agg, windows
from dstreams.errors import TimestampError


def events(ssc, kind, batches, delay=0):
    records = ssc.queueStream([[{"k": k, "t": t} for k, t in batch] for batch in batches])
    stream = records if kind == "rows" else records.toFrames({"k": str, "t": int})
    return stream.withWatermark("t", delay)


def rows(stream):
    return collect(stream.rows() if hasattr(stream, "rows") else stream)


@pytest.fixture
def ssc(inline):
    return StreamingContext(inline, 1)


@pytest.fixture(params=["rows", "frames"])
def kind(request):
    return request.param


def test_a_record_counts_in_those_of_its_windows_that_are_open(ssc, kind):
    stream = events(ssc, kind, [[("a", 25)], [("a", 12), ("a", 9)]])
    counted = rows(stream.windowAggregate(windows.sliding(20, 10), n=agg.count()))
    late = rows(stream.lateRecords())
    ssc.drain(final=True)
    assert [(w["window_start"], w["n"]) for w in counted] == [(10, 2), (20, 1)]
    assert late == [{"k": "a", "t": 9}]


def test_a_record_far_behind_joins_a_session_that_is_open(ssc, kind):
    stream = events(ssc, kind, [[("a", t) for t in range(0, 100, 5)], [("a", 7), ("b", 7)]])
    counted = rows(stream.windowAggregate(windows.session(5), "k", n=agg.count()))
    late = rows(stream.lateRecords())
    ssc.drain(final=True)
    assert ([(w["k"], w["n"]) for w in counted], late) == ([("a", 21)], [{"k": "b", "t": 7}])


def test_a_duplicate_behind_the_watermark_is_still_found(ssc, kind):
    batches = [[("a", 100), ("z", 128)], [("a", 109), ("b", 109), ("c", 107)]]
    stream = events(ssc, kind, batches, delay=10)
    distinct, late = rows(stream.dropDuplicates("k")), rows(stream.lateRecords())
    ssc.drain()
    assert ([r["k"] for r in distinct], late) == (["a", "z", "b"], [{"k": "c", "t": 107}])


def test_a_record_behind_the_watermark_finds_its_partner(ssc, kind):
    views = events(ssc, kind, [[("a", 100), ("y", 130)], [("b", 100), ("c", 10)]])
    clicks = events(ssc, kind, [[("b", 120), ("z", 130)], [("a", 120), ("d", 120)]])
    pairs = rows(views.joinWithin(clicks, (0, 60), "k"))
    late = [rows(side.lateRecords()) for side in (views, clicks)]
    ssc.drain()
    assert [pair[0] if kind == "rows" else pair["k"] for pair in pairs] == ["a", "b"]
    assert late == [[{"k": "c", "t": 10}], [{"k": "d", "t": 120}]]


def test_nothing_is_late_where_nothing_closes(ssc):
    stream = timed(ssc.queueStream([[100], [1]]))
    spec = StateSpec.function(lambda key, value, state: value)
    plain, mapped = collect(stream), collect(stream.map(lambda t: (0, t)).mapWithState(spec))
    ssc.drain()
    assert (plain, mapped, stream.lateCount()) == ([100, 1], [100, 1], 0)


def test_a_late_record_comes_once_and_as_it_was_given(ssc, kind):
    stream = events(ssc, kind, [[("a", 150)], [("skip", 5), ("b", 5), ("b", 5), ("c", 120)]])
    # Asked for before the operators, and read by something that runs as its batch is made.
    late = rows(stream.lateRecords().withWatermark("t", 0))
    if kind == "rows":
        changed = stream.filter(lambda r: r["k"] != "skip").flatMap(lambda r: [r["k"]] * 2)
    else:
        changed = stream.mapFrames(lambda f: f.filter(pl.col("k") != "skip").with_columns(x=1))
    collect(counts(changed, 10))
    collect(counts(changed, 100))
    ssc.drain()
    assert [(r["k"], r["t"]) for r in late] == [("b", 5), ("b", 5), ("c", 120)]
    assert stream.lateCount() == 3


def test_a_row_that_a_changed_time_makes_late_stops_the_job(ssc):
    stream = events(ssc, "frames", [[("a", 105)], [("a", 104)]])
    collect(counts(stream.mapFrames(lambda frame: frame.with_columns(pl.col("t") - 50))))
    with pytest.raises(TimestampError, match="changed after withWatermark"):
        ssc.drain()


def test_a_join_with_its_own_late_records_is_refused(ssc):
    stream = timed(ssc.queueStream([]))
    with pytest.raises(ValueError, match="its own lateRecords"):
        stream.joinWithin(timed(stream.lateRecords()), 1)
