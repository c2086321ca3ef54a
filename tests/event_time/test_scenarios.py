"""Faults that users of other engines have met with event time."""

from datetime import datetime, timedelta

import pytest
from event_time.helpers import Topic, collect, counts, filled, timed, write_times
from restart.lives import life
from support.streams import Job

from dstreams import StateSpec, StreamingContext


@pytest.mark.parametrize("as_frames", [False, True])
def test_an_idle_policy_closes_the_last_window_of_a_silent_stream(inline, as_frames):
    with Job(inline) as job:
        times = job.queue([[1, 2], [], []])
        if as_frames:
            stream = times.toFrames({"t": int}).withWatermark("t", 0, idle=3)
        else:
            stream = timed(times, idle=3)
        seen = job.watch(counts(stream))
        job.run(30)
    # Event time runs on from 2 with the batches, and so reaches 10 after 8 s of silence.
    assert filled(seen) == {9: [(0, 2)]}


def test_without_an_idle_policy_silence_closes_nothing(inline):
    with Job(inline) as job:
        seen = job.watch(counts(timed(job.queue([[1, 2]]))))
        job.run(30)
    assert filled(seen) == {}


def test_an_empty_partition_does_not_hold_windows_open(inline):
    with Job(inline) as job:
        seen = job.watch(counts(timed(job.ssc.stream(Topic(a=[1, 2, 100], b=[])))))
        job.run(3)
    assert filled(seen) == {1: [(0, 2)]}


def test_a_lagging_partition_holds_them_open_even_while_it_is_quiet(inline):
    topic = Topic(a=[1, 2, 100], b=[5])
    topic.stalled.add("b")
    with Job(inline) as job:
        stream = timed(job.ssc.stream(topic), idle=1)
        seen = job.watch(counts(stream))
        job.run(20)
        topic.stalled.clear()
        job.clock.advance(2)
    assert filled(seen) == {22: [(0, 3)]}
    assert stream.lateCount() == 0


def test_an_event_time_timeout_does_not_count_from_the_epoch(inline):
    def visit(key, time, state):
        if state.isTimingOut():
            return key
        state.update(time)
        return None

    ten = datetime(2024, 5, 1, 10)
    events = [[("a", ten)], [("a", ten + timedelta(minutes=1))], [], []]
    events += [[("b", ten + timedelta(minutes=minutes))] for minutes in (11, 12)]
    with Job(inline) as job:
        stream = job.queue(events).withWatermark(lambda event: event[1], 0)
        spec = StateSpec.function(visit).timeout(timedelta(minutes=10), eventTime=True)
        seen = job.watch(stream.mapWithState(spec))
        job.run(8)
    assert filled(seen) == {6: ["a"]}


def test_a_lagging_partition_still_holds_after_a_restart(tmp_path):
    closed = []
    for start in (0, 2, 4):
        with life(tmp_path, start) as job:
            stream = timed(job.ssc.stream(Topic(1, a=[1, 100, 101], b=[2, 3, 4, 5, 6])))
            seen = job.watch(counts(stream))
            job.run(2)
        closed += filled(seen).items()
    assert (closed, stream.lateCount()) == ([(6, [(0, 6)])], 0)


def test_a_partition_that_keeps_up_with_older_records_is_not_idle(inline):
    topic = Topic(a=[], b=[])
    with Job(inline) as job:
        stream = timed(job.ssc.stream(topic))
        seen = job.watch(counts(stream))
        job.run(0.5)
        for time in range(1, 6):
            topic.logs_by_name["a"].append(100 + time)
            topic.logs_by_name["b"].append(time)
            job.clock.advance(1)
        job.clock.advance(1)
    assert filled(seen) == {6: [(0, 5)]}


def test_each_source_of_a_union_is_a_partition(inline):
    with Job(inline) as job:
        both = job.queue([[1, 100]]).union(job.queue([[], [], [5]]).map(int))
        seen = job.watch(counts(timed(both)))
        job.run(5)
    assert filled(seen) == {4: [(0, 2)]}


def test_after_a_shuffle_any_lag_holds_the_watermark(inline):
    ssc = StreamingContext(inline, 1)
    stream = timed(ssc.stream(Topic(1, a=[100, 200], b=[1, 2, 3, 4])).repartition(2))
    closed = collect(counts(stream))
    ssc.drain()
    assert sorted(closed) == [(0, 4), (100, 1)]


def drain_files(folder, checkpoint, options, **settings):
    """The windows, the late records, and the most windows that closed in one batch."""
    with life(checkpoint, settings=settings) as job:
        stream = job.ssc.frameStream(folder, "json", {"t": int}, **options).withWatermark("t", 0)
        seen = job.watch(counts(stream, 1000))
        job.ssc.drain(final=True)
    closed = sorted(window for batch in seen.values() for window in batch)
    return closed, stream.lateCount(), max(map(len, seen.values()))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("dstreams.streaming.backpressure._MOST_BYTES", 32 << 10)


@pytest.mark.parametrize(
    "files",
    [
        [range(host, 40_000, 4) for host in range(4)],
        [range(day, day + 10_000) for day in (30_000, 0, 20_000, 10_000)],
        [[t for t in range(40_000) if t % 50], range(0, 40_000, 50)],
    ],
    ids=["side by side", "one after another", "dense and sparse"],
)
def test_a_backlog_of_files_is_read_in_step(tmp_path, small_batches, files):
    for number, times in enumerate(files):
        write_times(tmp_path / "in" / str(number), times)
    closed, late, most_at_once = drain_files(tmp_path / "in", tmp_path / "ckpt", {})
    assert (closed, late) == ([(start, 1000) for start in range(0, 40_000, 1000)], 0)
    # So the open windows are those of a few batches, and not those of the whole backlog.
    assert most_at_once <= 12


@pytest.mark.parametrize(
    ("options", "settings"),
    [({"maxFilesPerBatch": 1}, {}), ({}, {"spark.streaming.receiver.maxRate": "700"})],
)
def test_files_that_wait_for_their_turn_are_not_late(tmp_path, options, settings):
    for number, start in enumerate([2000, 0, 1000]):
        write_times(tmp_path / "in" / str(number), range(start, start + 1000))
    closed, late, _ = drain_files(tmp_path / "in", tmp_path / "ckpt", options, **settings)
    assert (closed, late) == ([(0, 1000), (1000, 1000), (2000, 1000)], 0)


def test_more_files_than_a_batch_can_begin(tmp_path, small_batches):
    for number in range(300):
        write_times(tmp_path / "in" / f"{number:03}", range(2990 - 10 * number, 3000 - 10 * number))
        write_times(tmp_path / "in" / f"{number:03}", [3000] * 20)
    closed, late, _ = drain_files(tmp_path / "in", None, {})
    assert (closed, late) == ([(0, 1000), (1000, 1000), (2000, 1000), (3000, 6000)], 0)


def test_a_backlog_that_never_ends_does_not_stop_the_watermark(inline, tmp_path):
    with Job(inline) as job:
        files = job.ssc.frameStream(tmp_path, "json", {"t": int}, maxFilesPerBatch=1)
        seen = job.watch(counts(files.withWatermark("t", 0)))
        job.run(0.5)
        for number in range(12):
            write_times(tmp_path / f"{number:02}", [10 * number])
            if number >= 2:
                job.clock.advance(1)
    closed = [window for batch in seen.values() for window in batch]
    assert closed[:5] == [(start, 1) for start in range(0, 50, 10)]


@pytest.mark.parametrize("as_rows", [False, True])
@pytest.mark.parametrize("every", [4, 50])
def test_a_fast_clock_in_a_backlog_makes_nothing_late(tmp_path, as_rows, every):
    write_times(tmp_path / "0", [t + 7200 * (t % every == 0) for t in range(3000)])
    with life(None, settings={"spark.streaming.receiver.maxRate": "300"}) as job:
        frames = job.ssc.frameStream(tmp_path, "json", {"t": int})
        events = (frames.rows() if as_rows else frames).withWatermark(
            (lambda row: row["t"]) if as_rows else "t", 10
        )
        seen = job.watch(counts(events, 1000))
        job.ssc.drain()
    assert events.lateCount() == 0
    # The windows close while the backlog is read, and not only at its end.
    assert [batch[0][0] for batch in seen.values() if batch][:3] == [0, 1000, 2000]
