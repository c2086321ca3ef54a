"""Naive models of the event-time operators. Each keeps every record, and looks at them all.

A record is a dict with a key "k", a time "t" and a value "v". A model returns each batch's output,
and but for timers also its late records. The last batch is that of a final drain.
"""

import math
from collections import defaultdict


def watermarks(batches, delay):
    """For each batch: its records, and the watermark before and after."""
    watermark = -math.inf
    for batch in batches:
        before, watermark = watermark, max([watermark, *(r["t"] - delay for r in batch)])
        yield batch, before, watermark
    yield [], watermark, math.inf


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


def windows(batches, delay, shape, mode, summary=summary):
    windows_of, is_closed = shape
    records, outputs, lates = [], [], []
    for batch, before, after in watermarks(batches, delay):
        batch = [dict(record) for record in batch]
        current = {
            w: rs for w, rs in windows_of(records + batch).items() if not is_closed(w[2], before)
        }
        if mode == "update":
            due = [w for w in current if any(has(current[w], record) for record in batch)]
        else:
            due = [w for w in current if is_closed(w[2], after)]
        outputs.append([summary(window, current[window]) for window in due])
        lates.append([r for r in batch if not any(has(rs, r) for rs in current.values())])
        still_open = [rs for w, rs in current.items() if not is_closed(w[2], after)]
        records = [r for r in records + batch if any(has(rs, r) for rs in still_open)]
    return outputs, lates


def has(records, record):
    return any(one is record for one in records)


def without_duplicates(batches, delay, key_of):
    kept, outputs, lates = [], [], []
    for batch, before, _ in watermarks(batches, delay):
        outputs.append([])
        lates.append([])
        kept = [r for r in kept if r["t"] + 2 * delay >= before]
        for record in batch:
            firsts = [r for r in kept if key_of(r) == key_of(record)]
            if any(r["t"] + delay >= min(before, record["t"]) for r in firsts):
                continue
            if record["t"] + delay < before:
                lates[-1].append(record)
            else:
                kept.append(record)
                outputs[-1].append(record)
    return outputs, lates


def joined(left_batches, right_batches, delay, least, most, how):
    """Pairs of records, and the late ones of each side. A None key is unmatched at once."""

    def matches(a, b):
        return a["k"] is not None and a["k"] == b["k"] and least <= b["t"] - a["t"] <= most

    kept, waiting, outputs, lates = [[], []], [[], []], [], [[], []]
    reach, is_outer = (most, -least), (how in ("left", "full"), how in ("right", "full"))
    sides = watermarks(left_batches, delay), watermarks(right_batches, delay)
    for (new_lefts, *left_marks), (new_rights, *right_marks) in zip(*sides, strict=True):
        before, after = map(min, left_marks, right_marks)
        pairs = []
        for side, records in enumerate((new_lefts, new_rights)):
            lates[side].append([])
            for one in map(dict, records):
                candidates = [(other, one) if side else (one, other) for other in kept[1 - side]]
                found = [pair for pair in candidates if matches(*pair)]
                pairs += found
                partners = [pair[1 - side] for pair in found]
                waiting[1 - side] = [r for r in waiting[1 - side] if not has(partners, r)]
                if found or one["k"] is None or one["t"] + max(reach[side], 0) >= before:
                    kept[side].append(one)
                    waiting[side] += [one] if is_outer[side] and not found else []
                else:
                    lates[side][-1].append(one)
        for side in (0, 1):
            done = [r for r in waiting[side] if r["k"] is None or r["t"] + reach[side] < after]
            waiting[side] = [r for r in waiting[side] if not has(done, r)]
            pairs += [(None, r) if side else (r, None) for r in done]
            stay = reach[side] + max(reach[1 - side], 0)
            kept[side] = [
                r
                for r in kept[side]
                if not has(done, r) and (has(waiting[side], r) or r["t"] + stay >= after)
            ]
        outputs.append(pairs)
    return outputs, *lates


def timers(batches, delay, timeout):
    """What `set_timers` and `ring` of the tests emit. Batch `n` is at second `n`."""
    counts, latest, alarms, reminders, outputs = {}, {}, {}, {}, []
    for second, (batch, before, after) in enumerate(watermarks(batches, delay), 1):
        emitted = []
        for record in batch:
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
