"""Checks the output of the chaos job against a naive model of the batches that it committed."""

import json
import zlib
from collections import Counter, defaultdict

from restart.chaos_job import LONG, SHORT, TIMEOUT, TUMBLING


def check(folder):
    """Raise AssertionError at the first difference. Return how much was compared."""
    batches = _published(folder / "out")
    written = Counter(_lines(folder / "in"))
    inputs = {time: sorted(row[3] for row in rows["event"]) for time, rows in batches.items()}
    _expect(Counter(r for records in inputs.values() for r in records), written, "The records")
    _check_state(batches)
    _check_windows(batches, inputs)
    _check_tumbling(folder / "tumbling", inputs, written)
    calls = [tuple(map(int, line.split())) for line in (folder / "calls").read_text().splitlines()]
    marks = {(time, zlib.crc32(" ".join(records).encode())) for time, records in inputs.items()}
    _expect(set(calls), marks, "The times and inputs of foreachRDD")
    return {
        "batches": len(batches),
        "records": written.total(),
        "timeouts": sum(len(rows["timeout"]) for rows in batches.values()),
        "replays of foreachRDD": len(calls) - len(marks),
    }


def _check_state(batches):
    state, touched, totals = {}, {}, Counter()
    for time, rows in batches.items():
        for key, count, total, record, value in sorted(rows["event"]):
            old_count, old_total = state.get(key, (0, 0))
            state[key], touched[key] = [old_count + 1, old_total + value], time
            totals[key] += value
            assert [count, total] == state[key], f"The state of {key} after {record}, at {time}"
        idle = [[key, *state.pop(key)] for key in sorted(state) if time - touched[key] > TIMEOUT]
        _expect(rows["timeout"], idle, f"The timeouts at {time}")
        _expect(rows["state"], map(list, state.items()), f"The state at {time}")
        _expect(rows["total"], map(list, totals.items()), f"The totals at {time}")


def _check_windows(batches, inputs):
    draws = {}
    for time, rows in batches.items():
        values = defaultdict(list)
        for past in filter(batches.__contains__, range(time - LONG + 1, time + 1)):
            for key, *_, value in batches[past]["event"]:
                values[key].append(value)
        for tag, reduce in (("inverse", sum), ("max", max)):
            _expect(rows[tag], ([k, reduce(v)] for k, v in values.items()), f"{tag!r} at {time}")
        shown = (record for _, (record, _) in rows["pane"])
        _expect(shown, _within(inputs, time, SHORT), f"The window at {time}")
        for key, (record, value) in rows["pane"]:
            assert draws.setdefault(record, (key, value)) == (key, value), f"{record} was redrawn"


def _check_tumbling(folder, inputs, written):
    shown = Counter()
    for batch in folder.iterdir():
        assert (batch / "_SUCCESS").exists(), f"{batch} is not a whole batch"
        time, records = int(batch.name.split("-")[1]) // 1000, _lines(batch)
        _expect(records, _within(inputs, time, TUMBLING), f"The tumbling window at {time}")
        shown.update(records)
    _expect(shown, written, "The records of all tumbling windows")


def _published(folder):
    batches = {}
    for batch in sorted(folder.iterdir()):
        assert batch.name.startswith("batch-"), f"{batch} was left behind"
        time = int(batch.name.split("-")[1]) // 1000
        assert time not in batches, f"The batch at {time} was published twice"
        batches[time] = defaultdict(list)
        for tag, *row in map(json.loads, _lines(batch)):
            batches[time][tag].append(row)
        assert batches[time]["batch"] == [[]], f"{batch} is not one whole batch"
    return batches


def _within(inputs, time, length):
    return [r for past in range(time - length + 1, time + 1) for r in inputs.get(past, ())]


def _lines(folder):
    return [line for path in folder.iterdir() for line in path.read_text().splitlines()]


def _expect(found, expected, what):
    found, expected = (
        Counter(map(repr, items.elements() if isinstance(items, Counter) else items))
        for items in (found, expected)
    )
    lost, extra = list(expected - found)[:5], list(found - expected)[:5]
    assert found == expected, f"{what}: lost {lost}, doubled or wrong {extra}"
