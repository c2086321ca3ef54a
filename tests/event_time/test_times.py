"""How times are read and written, and what becomes of bad and doubtful ones."""

import time
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from event_time.helpers import collect, counts, filled, timed
from restart.lives import published
from support.streams import Job

from dstreams import StreamingContext, agg, sinks, windows
from dstreams.errors import TimestampError
from dstreams.operators.event_time.times import NEVER
from dstreams.operators.event_time.watermarks.progress import Progress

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
def remote_files(monkeypatch):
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
def test_bounds_are_written_as_the_times_are(inline, remote_files, value, dtype, unit, start):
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


def test_a_naive_time_is_in_utc(inline, remote_files):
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


def test_a_simulation_opts_out_of_the_clock(inline):
    start = int(time.time()) // 10 * 10 + 9 * 3600
    batches = [[start], [start + 1, start + 2], [start + 10]]
    for options, closed in [({}, []), ({"maxAhead": None}, [(start, 3)])]:
        build = lambda s, options=options: counts(timed(s, **options))  # noqa: E731
        assert drained(inline, batches, build, final=False) == closed


def test_a_manual_clock_says_nothing_of_event_time(inline):
    with Job(inline) as job:
        stream = timed(job.queue([[10**11, 10**11 + 1]]))
        job.watch(stream)
        job.run(1)
    assert stream.watermark() == 10**11 + 1


@pytest.mark.parametrize("build", [timed, as_frames(int)])
@pytest.mark.parametrize("lead", [300, 9 * 3600, 10**9])
def test_a_wrong_clock_that_comes_first_makes_nothing_late(inline, build, lead):
    wrong = (int(time.time()) + lead) // 10 * 10
    batches = [[wrong] * 5, [wrong] * 5, [1, 2], [wrong, 3]]
    assert drained(inline, batches, lambda s: counts(build(s))) == [(0, 3), (wrong, 11)]


def test_silence_does_not_take_the_watermark_past_the_clock(inline):
    ssc = StreamingContext(inline, 600)
    stream = timed(ssc.queueStream([[time.time()], [], [], []]), 5, idle=1)
    collect(stream)
    ssc.drain()
    assert time.time() - 65 < stream.watermark() <= time.time() - 5


def test_a_time_after_the_clock_counts_once_the_clock_is_there():
    progress = Progress()
    progress.await_clock(range(1000, 11_000, 10))
    assert len(progress.awaited) == 64
    progress.count_awaited(999, jump=10**6)
    assert progress.newest == NEVER
    progress.count_awaited(5000, jump=10**6)
    assert 4500 < progress.newest <= 5000
    progress.count_awaited(20_000, jump=10**6)
    assert (progress.newest, progress.awaited) == (10_990, [])


def test_a_stored_watermark_after_the_clock_waits_for_the_clock():
    progress = Progress(watermark=900, newest=960, is_ahead=True)
    assert (progress.keep_below(100), progress.watermark) == (True, NEVER)
    assert (progress.keep_below(899), progress.watermark) == (False, NEVER)
    assert (progress.keep_below(900), progress.watermark) == (False, 900)


def test_a_final_drain_closes_a_window_for_good_despite_a_little_skew(inline, tmp_path):
    ahead, closed = int(time.time()) + 30, []
    for batches in ([[ahead]], [[ahead], [ahead]]):
        ssc = StreamingContext(inline, 1)
        ssc.checkpoint(tmp_path, resume=True)
        stream = timed(ssc.queueStream(batches))
        closed.append(collect(counts(stream)))
        ssc.drain(final=True)
    assert (closed, stream.lateCount()) == ([[(ahead // 10 * 10, 1)], []], 1)


@dataclass(frozen=True)
class Reading:
    at: datetime


REPEATED = [
    datetime(2025, 11, 2, 1, 30, fold=f, tzinfo=ZoneInfo("America/Chicago")) for f in (0, 1)
]


@pytest.mark.parametrize(
    "by", [None, "at", ["at", "t"], lambda r: (1, (r["at"],)), lambda r: Reading(r["at"])]
)
def test_the_two_readings_of_a_repeated_hour_are_two_keys(inline, by):
    again = [one.astimezone(TOKYO) for one in REPEATED]
    batches = [[{"t": 1, "at": at} for at in times] for times in (REPEATED, again)]
    distinct = drained(inline, batches, lambda s: s.withWatermark("t", 0).dropDuplicates(by))
    assert [r["at"].timestamp() for r in distinct] == [at.timestamp() for at in REPEATED]

    def count(stream):
        return stream.withWatermark("t", 0).windowAggregate(
            windows.tumbling(9), by or "at", n=agg.count()
        )

    assert [window["n"] for window in drained(inline, batches, count)] == [2, 2]


def test_a_join_goes_by_the_instant_of_a_key(inline):
    def build(stream):
        pairs = stream.withWatermark(lambda pair: 1, 0)
        return pairs.joinWithin(pairs.map(lambda pair: (pair[0].astimezone(UTC), pair[1])), 1)

    joined = drained(inline, [list(zip(REPEATED, "ab", strict=True))], build)
    assert [values for _, values in joined] == [("a", "a"), ("b", "b")]


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_sums_of_numpy_integers_do_not_wrap(inline, kind):
    most = int(np.iinfo(kind).max)
    record = {"t": 1, "v": kind(most), "array": np.array([most], kind)}
    results = {"sum": agg.sum("v"), "mean": agg.mean("v"), "array": agg.sum("array")}

    def build(stream):
        return stream.withWatermark("t", 0).windowAggregate(windows.tumbling(9), **results)

    (window,) = drained(inline, [[record] * 2, [record]], build)
    assert (window["sum"], window["mean"], *window["array"]) == (3 * most, float(most), 3 * most)
