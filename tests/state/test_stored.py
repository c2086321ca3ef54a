"""State as `StoredState` reads it from a checkpoint."""

import shutil
from datetime import UTC, date, datetime
from operator import add, sub
from pathlib import Path

import polars as pl
import pytest
from support.streams import add_to_state, running_sum

from dstreams import SparkContext, StateSpec, StoredState, StreamingContext, agg, windows
from dstreams.checkpoint.store import FolderStore
from dstreams.errors import CheckpointError, DamagedDataError

PARTITIONS = {"spark.default.parallelism": 3}
KEYS = ["é", -7, 2.5, None, b"x", ("a", 1), date(2024, 2, 29)]


def at(second):
    return datetime.fromtimestamp(second, UTC)


def records(ssc):
    return ssc.binaryRecordsStream("anything", 1)


def totals(ssc):
    return records(ssc).mapWithState(StateSpec.function(add_to_state).timeout(3), name="totals")


def test_keys_of_every_kind_are_found_in_their_partitions(stream_job):
    job = stream_job(lambda ssc: records(ssc).updateStateByKey(running_sum), conf=PARTITIONS)
    with StoredState(job.checkpoint) as state:
        assert state.get("é", "nothing") == "nothing"
        job.run([[(key, n) for n, key in enumerate(KEYS)]] * 2)
        assert list(map(state.get, KEYS)) == [0, 2, 4, 6, 8, 10, 12]
        assert (state.get(-7.0), state.get("absent")) == (2, None)


def test_one_reader_follows_changes_timeouts_snapshots_and_restarts(stream_job):
    job = stream_job(lambda ssc: totals(ssc).stateSnapshots(), conf=PARTITIONS)
    keys = [f"{n:0200}" for n in range(300)]
    files = set()
    with StoredState(job.checkpoint, "totals") as state:
        for number in range(14):
            if number == 7:
                job.restart(conf={"spark.default.parallelism": 2})
            job.feed((key, 1) for key in keys[10 * number :]).step()
            expected = dict(job.latest())
            assert [state.get(key) for key in keys[::23]] == list(map(expected.get, keys[::23]))
            assert state.asDict() == expected
            files |= set(Path(job.checkpoint).glob("run-*/*"))
    assert len(expected) == 200
    assert sum(not file.exists() for file in files) > 3


def test_files_that_go_before_they_are_copied_lead_to_the_newer_commit(stream_job, monkeypatch):
    job = stream_job(totals)
    batch = [(f"{n:0200}", 1) for n in range(300)]
    job.feed(batch).step()
    copy, attempts = FolderStore.copy, []

    def slow_copy(archive, run, wanted):
        if not attempts:
            job.run([batch] * 5)
        attempts.append(wanted)
        copy(archive, run, wanted)

    monkeypatch.setattr(FolderStore, "copy", slow_copy)
    assert set(job.state().values()) == {6}
    assert len(attempts) == 2


def test_items_are_of_one_commit_however_slowly_they_are_taken(stream_job):
    job = stream_job(totals, conf=PARTITIONS)
    batch = [(f"{n:0200}", 1) for n in range(900)]
    items = StoredState(job.feed(batch).step().checkpoint).items()
    first = next(items)
    job.run([batch] * 6)
    assert dict([first, *items]) == dict(batch)


@pytest.mark.parametrize("harm", ["missing or cut short", "fails its checksum"])
def test_damage_is_reported(stream_job, harm):
    job = stream_job(lambda ssc: totals(ssc).pprint()).feed([("a", 1)]).step()
    (log,) = Path(job.checkpoint).glob("run-*/*-*.*")
    log.write_bytes(log.read_bytes()[:-1] + (b"?" if "checksum" in harm else b""))
    with pytest.raises(DamagedDataError, match=f"{log} (is )?{harm}"):
        job.state()


def test_running_aggregates_are_finished_and_times_are_times(stream_job):
    def setup(ssc):
        rows = ssc.frameStream("in", "json", {"a, b": str, "day": date, "n": int})
        results = {"mean": agg.mean("n"), "rows": agg.count(), "last_day": agg.max("day")}
        twins = {"one": agg.sum("n"), "two": agg.sum(pl.col("n") * 2)}
        return {
            "1": rows.runningAggregate("a, b", name="plain", **results),
            "2": rows.runningAggregate(["a, b", "day"], name="dated", **twins),
            "3": rows.runningAggregate(name="all", n=agg.count("a, b")),
        }

    day = date(2024, 2, 29)
    job = stream_job(setup, conf=PARTITIONS).run([[("x", day, 1)], [("x", day, 2)]])
    expected = {
        "plain": ("x", {"count()": 2, "max(day)": day, "mean(n)": 1.5}),
        "dated": (("x", day), {"one=sum(n)": 3, "two=sum(n)": 6}),
        "all": (None, {"count(a, b)": 2}),
    }
    for name, (key, value) in expected.items():
        assert job.state(name) == {key: value}
        assert StoredState(job.checkpoint, name).get(key) == value


def test_windows_by_arrival(stream_job):
    def setup(ssc):
        pairs = records(ssc)
        return {
            "1": pairs.map(lambda pair: pair[1]).window(2, name="numbers"),
            "2": pairs.reduceByKeyAndWindow(add, sub, 5, name="sums"),
        }

    def held(*triples):
        return [{"part": part, "time": at(time), "value": value} for part, time, value in triples]

    job = stream_job(setup).run([[("a", 1)], [("a", 2), ("a", 3)], []])
    assert job.state("numbers") == {None: held(("pane", 2, 2), ("pane", 2, 3))}
    sums = StoredState(job.checkpoint, "sums")
    assert sums.get("a") == held(("pane", 1, 1), ("pane", 2, 5), ("total", 3, 6))


@pytest.mark.parametrize("kind", ["rows", "frames"])
def test_event_time(stream_job, kind):
    def setup(ssc):
        schema = {"k": str, "t": int, "n": int}
        events = records(ssc) if kind == "rows" else ssc.frameStream("in", "json", schema)
        timed = events.withWatermark("t", 100, name="clock")
        results = {"a": agg.mean("n"), "b": agg.first("n"), "c": agg.sum("n")}
        return {
            "1": timed.windowAggregate(windows.sliding(30, 20), "k", name="panes", **results),
            "2": timed.windowAggregate(windows.session(5), "k", name="sessions", **results),
            "3": timed.dropDuplicates("k", name="seen"),
            "4": timed.joinWithin(timed.dropDuplicates("k", name="first"), 5, "k", name="join"),
        }

    def span(start, end, *results):
        named = zip(["first(n)", "mean(n)", "sum(n)"], results, strict=True)
        return {"start": at(start), "end": at(end), **dict(named)}

    rows = [{"k": "a", "t": t, "n": n} for t, n in [(1001, 1), (1003, 2), (1015, 4)]]
    job = stream_job(setup, conf=PARTITIONS).feed(rows).step()

    def held(name):
        return sorted(StoredState(job.checkpoint, name).get("a"), key=repr)

    assert job.state("clock") == {"watermark": at(915), "newest": at(1015), "late": 0}
    assert held("panes") == [span(1000, 1010, 1, 1.5, 3), span(1010, 1020, 4, 4, 4)]
    assert held("sessions") == [span(1001, 1008, 1, 1.5, 3), span(1015, 1020, 4, 4, 4)]
    assert StoredState(job.checkpoint, "seen").get("a") == at(1001)
    assert held("join") == [
        {"side": side, "time": at(row["t"]), "record": row}
        for side, row in [*(("left", row) for row in rows), ("right", rows[0])]
    ]


def test_stored_state_seeds_another_job_which_then_needs_it_no_more(stream_job):
    old = stream_job(totals, conf=PARTITIONS).feed([("a", 1), ("b", 2)]).step()

    def seeded(ssc):
        seeds = StoredState(old.checkpoint, "totals").rdd(ssc.sparkContext)
        return records(ssc).mapWithState(StateSpec.function(add_to_state).initialState(seeds))

    new = stream_job(seeded).feed([("a", 10)]).step()
    shutil.rmtree(old.checkpoint)
    assert new.restart().feed([("b", 10)]).step().state() == {"a": 11, "b": 12}
    with pytest.raises(CheckpointError, match="There is no checkpoint at"):
        stream_job(seeded).step()


def test_a_fresh_run_is_seeded_from_the_run_before_it_in_the_same_folder(stream_job):
    old = stream_job(totals).feed([("a", 1)]).step()

    def seeded(ssc):
        seeds = StoredState(old.checkpoint).rdd(ssc.sparkContext)
        ssc.checkpoint(old.checkpoint)
        ssc.queueStream([[("a", 10)]]).updateStateByKey(running_sum, initialRDD=seeds).pprint()
        ssc.drain()

    old.stop()
    with SparkContext("inline") as sc:
        seeded(StreamingContext(sc, 1))
    assert StoredState(old.checkpoint).get("a") == 11
    assert StoredState(old.checkpoint, run=1).get("a") == 1
