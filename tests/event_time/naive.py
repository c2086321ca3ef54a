"""Naive models of the event-time operators. Each keeps every record, and looks at them all.

A record is a dict with a key "k", a time "t" and a value "v". A model returns each batch's output.
The last batch is that of a final drain.
"""

import math
from collections import defaultdict


def watermarks(batches, delay):
    """For each batch: its on-time records, its late ones, and the watermark before and after."""
    watermark = -math.inf
    for batch in batches:
        before = watermark
        on_time = [r for r in batch if r["t"] >= before]
        watermark = max([before, *(r["t"] - delay for r in on_time)])
        yield on_time, [r for r in batch if r["t"] < before], before, watermark
    yield [], [], watermark, math.inf


def late(batches, delay):
    return [records for _, records, _, _ in watermarks(batches, delay)]


def fixed_windows(size, slide, offset):
    def windows_of(records):
        windows = defaultdict(list)
        for record in records:
            for start in range(record["t"] - size + 1, record["t"] + 1):
                if (start - offset) % slide == 0:
                    windows[record["k"], start, start + size].append(record)
        return windows

    return windows_of, lambda end, watermark: end <= watermark


def sessions(gap):
    def windows_of(records):
        windows = {}
        for key in {record["k"] for record in records}:
            own = [record for record in records if record["k"] == key]
            times = {record["t"] for record in own}
            starts = sorted(t for t in times if not any(t - gap <= u < t for u in times))
            for start, stop in zip(starts, [*starts[1:], math.inf], strict=True):
                members = [record for record in own if start <= record["t"] < stop]
                windows[key, start, max(r["t"] for r in members) + gap] = members
        return windows

    return windows_of, lambda end, watermark: end < watermark


def summary(window, records):
    values = [r["v"] for r in records if r["v"] is not None]
    by_time = sorted(records, key=lambda r: r["t"])
    return dict(
        zip(("k", "window_start", "window_end"), window, strict=True),
        n=len(records),
        present=len(values),
        total=sum(values),
        least=min(values, default=None),
        most=max(values, default=None),
        mean=sum(values) / len(values) if values else None,
        first=by_time[0]["v"],
        last=by_time[-1]["v"],
    )


def windows(batches, delay, shape, mode):
    windows_of, is_closed = shape
    records, earlier, outputs = [], {}, []
    for on_time, _, before, after in watermarks(batches, delay):
        records += on_time
        current = windows_of(records)
        if mode == "update":
            due = [w for w in current if current[w] != earlier.get(w)]
        else:
            due = [w for w in current if is_closed(w[2], after) and not is_closed(w[2], before)]
        outputs.append([summary(window, current[window]) for window in due])
        earlier = current
    return outputs


def without_duplicates(batches, delay, key_of):
    kept, outputs = [], []
    for on_time, _, before, _ in watermarks(batches, delay):
        outputs.append([])
        for record in on_time:
            if not any(key_of(r) == key_of(record) and r["t"] + delay >= before for r in kept):
                kept.append(record)
                outputs[-1].append(record)
    return outputs


def joined(left_batches, right_batches, delay, least, most, how):
    """Pairs of records. One whose key is None is unmatched at once."""

    def matches(a, b):
        return a["k"] is not None and a["k"] == b["k"] and least <= b["t"] - a["t"] <= most

    lefts, rights, waiting, outputs = [], [], [], []
    sides = watermarks(left_batches, delay), watermarks(right_batches, delay)
    for (new_lefts, *_, left_mark), (new_rights, *_, right_mark) in zip(*sides, strict=True):
        rights += new_rights
        pairs = [(a, b) for a in new_lefts for b in rights if matches(a, b)]
        pairs += [(a, b) for a in lefts for b in new_rights if matches(a, b)]
        lefts += new_lefts
        waiting = [a for a in waiting + new_lefts if not any(matches(a, b) for b in rights)]
        done = [a for a in waiting if a["k"] is None or a["t"] + most < min(left_mark, right_mark)]
        waiting = [a for a in waiting if a not in done]
        outputs.append(pairs + [(a, None) for a in done if how == "left"])
    return outputs


def timers(batches, delay, timeout):
    """What `set_timers` and `ring` of the tests emit. Batch `n` is at second `n`."""
    counts, latest, alarms, reminders, outputs = {}, {}, {}, {}, []
    for second, (on_time, _, before, after) in enumerate(watermarks(batches, delay), 1):
        emitted = []
        for record in on_time:
            key, time, value = record["k"], record["t"], record["v"]
            counts[key] = counts.get(key, 0) + 1
            latest[key] = max(time, latest.get(key, time))
            emitted.append(("record", key, time, None if before == -math.inf else before, second))
            if value is None:
                alarms.pop(key, None)
            elif value >= 0:
                alarms[key] = time + value
            else:
                reminders[key] = second - value
        for key in list(counts):
            # Timers of the two clocks fire in the order of their times, and those are far apart.
            if reminders.get(key, math.inf) <= second:
                emitted.append(("reminder", key, counts[key], None))
                del reminders[key]
            if key in alarms and alarms[key] <= min(after, latest[key] + timeout):
                emitted.append(("alarm", key, counts[key], alarms.pop(key)))
            if latest[key] + timeout < after:
                emitted.append(("timeout", key, counts[key]))
                for table in (counts, latest, alarms, reminders):
                    table.pop(key, None)
        outputs.append(emitted)
    return outputs
