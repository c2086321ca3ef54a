"""How times are read and written, and what becomes of bad and doubtful ones."""

import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from event_time.helpers import collect, counts, filled, timed
from restart.lives import published
from support.streams import Job

from dstreams import StreamingContext, agg, sinks, windows
from dstreams.errors import TimestampError

TOKYO = ZoneInfo("Asia/Tokyo")
NOON = datetime(2024, 5, 1, 12)
UTC_NOON = NOON.replace(tzinfo=UTC)
EPOCH_NOON = int(UTC_NOON.timestamp())
SECOND = timedelta(seconds=1)


def drained(sc, batches, build, final=True):
    ssc = StreamingContext(sc, 1)
    records = collect(build(ssc.queueStream(batches)))
    ssc.drain(final=final)
    return records


def as_frames(dtype, delay=0, **options):
    return lambda times: times.toFrames({"t": dtype}).withWatermark("t", delay, **options)


@pytest.fixture
def elsewhere(monkeypatch):
    monkeypatch.setenv("TZ", "America/St_Johns")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("value", "dtype", "unit", "start"),
    [
        (EPOCH_NOON + 7, pl.Int64, "s", EPOCH_NOON),
        (EPOCH_NOON + 7, pl.UInt32, "s", EPOCH_NOON),
        (EPOCH_NOON + 3599.999, pl.Float64, "s", EPOCH_NOON),
        (Decimal("-0.5"), pl.Decimal(10, 1), "s", -3600),
        (EPOCH_NOON * 10**3 + 7, pl.Int64, "ms", EPOCH_NOON * 10**3),
        (EPOCH_NOON * 10**6 + 7, pl.Int64, "us", EPOCH_NOON * 10**6),
        ((EPOCH_NOON + 3600) * 10**9 - 1, pl.Int64, "ns", EPOCH_NOON * 10**9),
        (NOON + SECOND, pl.Datetime("ms"), "s", NOON),
        (NOON + SECOND, pl.Datetime("ns"), "ms", NOON),
        ((UTC_NOON + SECOND).astimezone(TOKYO), pl.Datetime("us", "Asia/Tokyo"), "s", UTC_NOON),
        (date(2024, 5, 1), pl.Date, "s", datetime(2024, 5, 1)),
        ("2024-05-01 12:00:07", pl.String, "s", NOON),
        ("2024-05-01T14:00:07+02:00", None, "s", UTC_NOON),
    ],
)
def test_bounds_are_written_as_the_times_are(inline, elsewhere, value, dtype, unit, start):
    assert drained(inline, [[value]], lambda s: counts(timed(s, unit=unit), 3600)) == [(start, 1)]
    if dtype:
        build = as_frames(dtype, unit=unit)
        assert drained(inline, [[value]], lambda s: counts(build(s), 3600)) == [(start, 1)]


@pytest.mark.parametrize("build", [timed, as_frames(float)])
def test_windows_of_fractions_of_a_second(inline, build):
    times = [[EPOCH_NOON + tenths / 10 for tenths in range(10)], [0.3]]
    expected = [(time, 1) for time in times[0]]
    assert drained(inline, times, lambda s: counts(build(s), 0.1)) == expected


def test_frames_read_text_as_rows_do(inline, tmp_path):
    clocks = ["12:00:01", "12:00:02.5", "12:00:03.123456789", "12:04", "12:00:60", "25:00:00"]
    zones = ["", "Z", "+05:30", "-0200", "+01", "+99:00", "+01:75", " UTC"]
    texts = [f"2024-05-01{gap}{clock}{zone}" for gap in "T " for clock in clocks for zone in zones]
    texts += ["2024-05-01", "2024-02-30T12:00:00", "24-05-01T12:00:00", "9999-05-01T12:00:00", ""]
    ssc = StreamingContext(inline, 1)
    ssc.deadLetters(sinks.Files(tmp_path, "json"))
    stream = ssc.queueStream([texts])
    rows, frames = (collect(counts(build(stream), 0.001)) for build in (timed, as_frames(str)))
    ssc.drain(final=True)
    assert rows == frames
    assert (NOON + 3.123 * SECOND, 4) in rows


def test_a_name_is_no_field_of_a_line(inline):
    with pytest.raises(TypeError, match="A str has no field 't'"):
        drained(inline, [['{"t": 1}']], lambda s: s.withWatermark("t", 0))


def test_a_naive_time_is_in_utc(inline, elsewhere):
    times = [[NOON, UTC_NOON.astimezone(TOKYO), EPOCH_NOON]]
    assert drained(inline, times, lambda s: counts(timed(s))) == [(NOON, 3)]


@pytest.mark.parametrize(
    ("value", "build", "message"),
    [
        (None, timed, "is missing"),
        ("yesterday", timed, "'yesterday' is no event time"),
        ("1700010112", timed, "is no event time"),
        (True, timed, "True is no event time"),
        (float("nan"), timed, "nan is no event time"),
        (1_700_000_000_000, timed, 'unit="ms"'),
        ({"u": 1}, lambda s: s.withWatermark("t", 0), "no field 't'"),
        ("yesterday", as_frames(str), "'yesterday' is no event time"),
        (None, as_frames(str), "is missing"),
        (None, as_frames(int), "is missing"),
        (None, as_frames(datetime), "is missing"),
        (float("inf"), as_frames(float), "inf is no event time"),
        (1_700_000_000_000, as_frames(int), 'unit="ms"'),
        (2**62, as_frames(int), "outside the years"),
    ],
)
def test_a_bad_time_stops_the_job(inline, value, build, message):
    with pytest.raises(TimestampError, match=message) as caught:
        drained(inline, [[value]], lambda s: counts(build(s)))
    assert "Raised by withWatermark at" in caught.value.__notes__[0]


@pytest.mark.parametrize("build", [timed, as_frames(float)])
def test_or_is_a_dead_letter_once(inline, tmp_path, build):
    ssc = StreamingContext(inline, 1)
    ssc.deadLetters(sinks.Files(tmp_path, "json"))
    stream = build(ssc.queueStream([[1, None, float("nan"), 2]]))
    tens, fives = collect(counts(stream)), collect(counts(stream, 5))
    ssc.drain(final=True)
    assert tens == fives == [(0, 2)]
    (letters,) = published(tmp_path)
    assert ["TimestampError" in letter["error"] for letter in letters] == [True, True]


def test_a_record_with_no_key_or_no_value_is_a_dead_letter(inline, tmp_path):
    ssc = StreamingContext(inline, 1)
    ssc.deadLetters(sinks.Files(tmp_path, "json"))
    good = {"t": 1, "k": "a", "v": 2}
    bad = [{"t": 1, "v": 2}, {"t": 1, "k": "a"}, {**good, "k": []}, {**good, "v": "2"}]
    stream = ssc.queueStream([[good, *bad], *([record] for record in bad)])
    sums = stream.withWatermark("t", 0).windowAggregate(windows.session(5), "k", v=agg.sum("v"))
    closed = collect(sums)
    ssc.drain(final=True)
    assert closed == [{"k": "a", "window_start": 1, "window_end": 6, "v": 2}]
    assert sum(map(len, published(tmp_path))) == 2 * len(bad)


def test_durations_add_up(inline):
    def build(records):
        results = {"sum": agg.sum("d"), "mean": agg.mean("d")}
        return records.withWatermark("t", 0).windowAggregate(windows.tumbling(9), **results)

    batches = [[{"t": 1, "d": duration}] for duration in (None, SECOND, 3 * SECOND, None)]
    (window,) = drained(inline, batches, build)
    assert (window["sum"], window["mean"]) == (4 * SECOND, 2 * SECOND)


@pytest.mark.parametrize("build", [timed, as_frames(int)])
@pytest.mark.parametrize("far", [10**9, 10**11], ids=["decades on", "after the clock"])
@pytest.mark.parametrize(
    "batches",
    [
        lambda far: [[1, 2], [3, far, 4], [5, 20]],
        lambda far: [[1, 2, 3], [far], [4], [5, 20]],
        lambda far: [[1, far], [2, 3, 4, 5, 20]],
        lambda far: [[far, 1], [2, 3, 4, 5, 20]],
    ],
    ids=["among others", "alone", "last of the first", "first of all"],
)
def test_one_time_far_ahead_makes_nothing_late(inline, warnings, build, far, batches):
    closed = drained(inline, batches(far), lambda s: counts(build(s)))
    assert closed == [(0, 5), (20, 1), (far, 1)]
    (warning,) = warnings()
    assert "does not move its watermark" in warning


def test_the_very_first_time_cannot_pass_the_clock(inline):
    closed = drained(inline, [[10**11], [1, 2]], lambda s: counts(timed(s)))
    assert closed == [(0, 2), (10**11, 1)]


def test_an_hour_ahead_of_a_live_stream_is_too_far(inline):
    now = int(time.time()) // 10 * 10
    batches = [[now], [now + 3600], [now + 1]]
    assert drained(inline, batches, lambda s: counts(timed(s))) == [(now, 2), (now + 3600, 1)]


def test_a_real_jump_is_followed_from_its_second_record(inline):
    with Job(inline) as job:
        seen = job.watch(counts(timed(job.queue([[1, 2], [10**9], [10**9 + 1]]))))
        job.run(4)
    assert filled(seen) == {3: [(0, 2)]}


def test_a_longer_jump_can_be_allowed(inline, warnings):
    def build(times):
        return counts(timed(times, maxJump=10**9))

    assert drained(inline, [[1, 2], [10**9]], build, final=False) == [(0, 2)]
    assert warnings() == []


@pytest.mark.parametrize("build", [timed, as_frames(int)])
def test_days_in_any_order_are_no_jump(inline, warnings, build):
    days = [86_400 * day for day in (4, 5, 3, 0, 1, 2)]
    closed = drained(inline, [days], lambda s: counts(build(s)), final=False)
    assert (closed, warnings()) == ([(day, 1) for day in sorted(days)[:-1]], [])
    assert drained(inline, [[10**9, *days]], lambda s: counts(build(s)), final=False) == closed


@pytest.mark.parametrize("batches", [[[1, 2, *[10**11] * 3]], [[1, 2], [10**11] * 3]])
def test_a_burst_far_ahead_makes_no_backlog_late(inline, batches):
    assert drained(inline, [*batches, [3]], lambda s: counts(timed(s))) == [(0, 3), (10**11, 3)]


@pytest.mark.parametrize("build", [timed, as_frames(int)])
def test_one_record_in_the_wrong_zone_makes_no_backlog_late(inline, warnings, build):
    batches = [[*range(100), 3650, *range(100, 200)], list(range(200, 300))]
    assert drained(inline, batches, lambda s: counts(build(s), 600)) == [(0, 300), (3600, 1)]
    assert len(warnings()) == 1


def test_a_stream_that_begins_ahead_of_the_clock_is_followed(inline):
    start = int(time.time()) // 10 * 10 + 9 * 3600
    batches = [[start], [start + 1, start + 2], [10**11], [start + 10]]
    assert drained(inline, batches, lambda s: counts(timed(s)), final=False) == [(start, 3)]


def test_a_stream_that_goes_ahead_for_good_follows_the_clock(inline):
    now = time.time()
    with Job(inline) as job:
        stream = timed(job.queue([[now - 100], [now + 7200, now + 7201], [now + 7202]]))
        job.watch(stream)
        job.run(3)
    assert now <= stream.watermark() + 0.001 < now + 600
