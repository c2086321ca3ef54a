"""State, event time and file positions of format 1, resumed and compared with naive models."""

import os
from collections import Counter, defaultdict
from datetime import datetime

import pytest
from checkpoint.format_1.archive import kill_before_the_first_commit, resume, unpack
from checkpoint.format_1.jobs.events import (
    AGGREGATES,
    DELAY,
    EVENTS,
    GROUPINGS,
    KEYS,
    LATE,
    OTHERS,
    ZERO,
    instant,
    rows,
)

RESUMED = range(4, 8)
ON_TIME = rows([[event for event in batch if event != LATE] for batch in EVENTS])
MASTERS = pytest.mark.parametrize("master", ["local[2]", "local[3]"])


def until(batches, number):
    return [row for batch in batches[:number] for row in batch]


def watermark(number):
    return max(row["ts"] for row in until(ON_TIME, number)) - DELAY


def grouped(records, by):
    groups = defaultdict(list)
    for row in records:
        groups[tuple(row[name] for name in by)].append(row)
    return groups.items()


def aggregated(records, aggregates=AGGREGATES):
    functions = {
        "count": lambda values: sum(value is not None for value in values),
        "sum": sum,
        "min": min,
        "max": max,
        "mean": lambda values: sum(values) / len(values),
        "first": lambda values: values[0],
        "last": lambda values: values[-1],
    }
    return {
        name: functions[kind]([row[column or "ts"] for row in records])
        for name, (kind, column) in aggregates.items()
    }


def bounds(kind, times):
    if kind == "session":
        starts = [t for t in times if not any(t - 6 <= other < t for other in times)]
        ends = [t + 6 for t in times if not any(t < other <= t + 6 for other in times)]
        return zip(sorted(set(starts)), sorted(set(ends)), strict=True)
    size, slide = {"tumbling": (10, 10), "sliding": (30, 20)}[kind]
    return [(start, start + size) for start in range(ZERO - 40, ZERO + 240, slide)]


def windows(number, kind, by, mode="final", aggregates=AGGREGATES, form=int):
    for key, records in grouped(until(ON_TIME, number), by):
        for start, end in bounds(kind, [row["ts"] for row in records]):
            held = sorted((r for r in records if start <= r["ts"] < end), key=lambda r: r["ts"])
            if mode == "update":
                is_due = any(row in held for row in ON_TIME[number - 1])
            else:
                is_due = watermark(number - 1) < end + (kind == "session") <= watermark(number)
            if held and is_due:
                ends = {"window_start": form(start), "window_end": form(end)}
                yield dict(zip(by, key, strict=True)) | ends | aggregated(held, aggregates)


def first_of_each(number, by):
    firsts = {}
    for batch in range(1, number + 1):
        kept = []
        for row in ON_TIME[batch - 1]:
            if (key := tuple(row[name] for name in by or row)) not in firsts:
                firsts[key] = row["ts"]
                kept.append(row)
        firsts = {key: ts for key, ts in firsts.items() if ts + DELAY >= watermark(batch)}
    return kept


def joined(number, how):
    def pairs(through):
        return [
            (left, right)
            for left in until(ON_TIME, through)
            for right in until(rows(OTHERS), through)
            if left["k"] == right["k"] and -1 <= right["ts"] - left["ts"] <= 4
        ]

    found, matched = pairs(number), [left for left, _ in pairs(number)]
    for pair in pairs(number - 1):
        found.remove(pair)
    for left in until(ON_TIME, number) if how == "left" else []:
        if left not in matched and watermark(number - 1) <= left["ts"] + 4 < watermark(number):
            found.append((left, None))
    return found


def join_output(number, form, how, on):
    for left, right in joined(number, how):
        if form == "frames":
            yield left | {f"{name}_right": right and right[name] for name in left if name not in on}
        else:
            key = tuple(left[name] for name in on)
            yield key if len(key) > 1 else key[0], (left, right)


def event_time_model(number):
    model = {"unnamed duplicates": first_of_each(number, []), "fold": []}
    for window in windows(number, "sliding", ["k"]):
        span = range(window["window_start"], window["window_end"])
        seen = {r["v"] for r in until(ON_TIME, number) if r["k"] == window["k"] and r["ts"] in span}
        model["fold"].append((window["k"], window["window_end"], *sorted(seen)))
    for form in ("rows", "frames"):
        for kind in ("tumbling", "sliding", "session"):
            for mode in ("final", "update"):
                model[f"{form}-{kind}-{mode}"] = windows(number, kind, ["k"], mode)
            model[f"{form}-{kind}-zoned"] = windows(number, kind, ["zoned", "text"], form=instant)
        for name, by in GROUPINGS.items():
            total = {"total": ("sum", "v")}
            model[f"{form}-window-{name}"] = windows(number, "sliding", by, aggregates=total)
            model[f"{form}-duplicates-{name}"] = first_of_each(number, by)
        for how in ("inner", "left"):
            model[f"{form}-join-{how}"] = join_output(number, form, how, ["k"])
        model[f"{form}-join-zoned"] = join_output(number, form, "left", ["zoned", "raw"])
    return model


def state_model(number, groupings):
    records = until(rows(EVENTS), number)
    timers = {
        4: [("paid in time", "remind", 4), ("idle", "remind", 4)],
        5: [("never paid", "remind", 5), ("idle", "unpaid", 21)],
        6: [("paid early", "remind", 6), ("never paid", "unpaid", 25), ("idle", "timed out", 1)],
        7: [
            *[("last", "remind", 7), ("last", "unpaid", 34)],
            *[("never paid", "timed out", 1), ("paid early", "timed out", 2)],
            ("paid in time", "timed out", 2),
        ],
    }

    def values(column):
        return [(key, [row["v"] for row in held]) for (key,), held in grouped(records, [column])]

    model = {
        "timers": timers[number],
        "ledgers": [(key, tuple(held), sum(held)) for key, held in values("k")],
        "totals": [((name, key), sum(held)) for name in KEYS for key, held in values(name)],
        "zoned": [(key, sum(held)) for key, held in values("zoned")],
    }
    for name in groupings:
        by = GROUPINGS[name]
        model[name] = [
            dict(zip(by, key, strict=True)) | aggregated(held)
            for key, held in grouped(records, by)
            if any(row in held for row in rows(EVENTS)[number - 1])
        ]
    return model


def hashable(value):
    if isinstance(value, dict):
        return tuple(sorted((name, hashable(item)) for name, item in value.items()))
    if isinstance(value, datetime) and value.tzinfo:
        return "instant", value.timestamp()
    return tuple(map(hashable, value)) if isinstance(value, tuple) else value


def differences(shown, model):
    """By stream and batch, the records that are missing and those that are extra."""
    found = {}
    assert shown.keys() == model(RESUMED[0]).keys()
    for number in RESUMED:
        for name, records in model(number).items():
            got, wanted = (Counter(map(hashable, one)) for one in (shown[name][number], records))
            if got != wanted:
                found[name, number] = list(wanted - got), list(got - wanted)
    return found


@MASTERS
def test_watermarks_windows_duplicates_and_joins(tmp_path, master):
    unpack("event_time-unfinished", tmp_path)
    shown = resume("event_time", tmp_path, master)
    assert shown.pop("watermarks") == list(map(watermark, RESUMED))
    assert shown.pop("late") == 1
    assert differences(shown, event_time_model) == {}


@MASTERS
def test_timers_classes_and_running_aggregates(tmp_path, master):
    unpack("state-unfinished", tmp_path)
    shown = resume("state", tmp_path, master)
    assert differences(shown, lambda number: state_model(number, GROUPINGS)) == {}


@pytest.mark.parametrize("job", ["event_time", "state"])
def test_a_move_to_disk_that_is_killed_is_made_again(tmp_path, job):
    unpack(f"{job}-unfinished", tmp_path)
    tiny = {"PYSPARK_SUBMIT_ARGS": "--conf spark.python.worker.memory=1k"}
    kill_before_the_first_commit(job, tmp_path, "local[2]", **tiny)
    shown = resume(job, tmp_path, "local[2]", **tiny)
    if job == "state":
        assert differences(shown, lambda number: state_model(number, GROUPINGS)) == {}
    else:
        del shown["watermarks"], shown["late"]
        assert differences(shown, event_time_model) == {}


@MASTERS
def test_a_checkpoint_at_a_url(tmp_path, s3, master):
    unpack("state-url", tmp_path)
    for path in filter(os.path.isfile, (tmp_path / "objects").rglob("*")):
        s3.put(str(path.relative_to(tmp_path / "objects")), path.read_bytes())
    # Its driver was killed on another machine, and a restart would wait for its heartbeat.
    for lock in s3.sizes("/locks/"):
        s3.delete(lock)
    shown = resume("state", tmp_path, master, CHECKPOINT=s3.url)
    assert differences(shown, lambda number: state_model(number, ["several"])) == {}


@pytest.mark.parametrize(
    ("moment", "master", "is_moved"),
    [
        ("unfinished", "local[2]", False),
        ("unfinished", "local[3]", True),
        ("unpublished", "local[3]", False),
        ("unpublished", "local[2]", True),
    ],
)
def test_files_go_on_from_their_offsets(tmp_path, moment, master, is_moved):
    unpack(f"files-{moment}", tmp_path)
    shown = resume("files", tmp_path, master, **({"INPUT": str(tmp_path)} if is_moved else {}))
    lines = ["half a line", "later 5", "done 6", "waits"]
    table = [{"k": "d", "v": 5}]
    if moment == "unfinished":
        lines += ["grows 4", "new 4", "planned 1", "planned 2"]
        table.insert(0, {"k": "c", "v": 4})
    read = {name: until(list(batches.values()), None) for name, batches in shown.items()}
    assert sorted(read["logs"]) == sorted(lines)
    assert (read["rows"], read["old"]) == (table, [])
