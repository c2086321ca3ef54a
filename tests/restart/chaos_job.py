"""The job that chaos.py kills. Workers import this module, so it imports little."""

import os
import random
import zlib
from operator import add, sub

TIMEOUT = 3
LONG = 6
SHORT = 3
TUMBLING = 2
KEYS = 40
# Makes the state log outgrow the state every few batches, so that kills meet snapshots too.
BALLAST = 2000

_unrepeatable = random.SystemRandom()


def draw(record):
    """No two attempts agree on a record's key or value."""
    return f"k{_unrepeatable.randrange(KEYS)}", (record, _unrepeatable.randrange(1, 1000))


def account(key, event, state):
    count, total, _ = state.getOption() or (0, 0, "")
    if state.isTimingOut():
        return "timeout", key, count, total
    record, value = event
    state.update((count + 1, total + value, record.ljust(BALLAST)))
    return "event", key, count + 1, total + value, record, value


def tagged(stream, tag):
    return stream.map(lambda pair: (tag, *pair))


def define(ssc, folder):
    from dstreams import StateSpec, sinks

    lines = ssc.textFileStream(folder / "in", newFilesOnly=False)
    drawn = lines.map(draw)
    # What this emits tells the model which draws counted.
    accounts = drawn.mapWithState(StateSpec.function(account).timeout(TIMEOUT))
    values = accounts.filter(lambda row: row[0] == "event").map(lambda row: (row[1], row[5]))
    inverse = values.reduceByKeyAndWindow(add, sub, LONG, filterFunc=lambda pair: pair[1])
    every_batch = ssc.union(
        lines.transform(lambda rdd: rdd.context.parallelize([("batch",)], 1)),
        accounts,
        tagged(accounts.stateSnapshots().mapValues(lambda state: state[:2]), "state"),
        tagged(values.updateStateByKey(lambda new, total: sum(new) + (total or 0)), "total"),
        tagged(inverse, "inverse"),
        tagged(values.reduceByKeyAndWindow(max, None, LONG), "max"),
        # These draw again. A window must show the same draw each time.
        tagged(drawn.window(SHORT), "pane"),
    )
    every_batch.transform(lambda rdd: rdd.coalesce(2)).saveTo(sinks.Files(folder / "out", "json"))
    lines.window(TUMBLING, TUMBLING).saveAsTextFiles(folder / "tumbling" / "at")

    def note_input(time, rdd):
        mark = zlib.crc32(" ".join(sorted(rdd.collect())).encode())
        append(folder / "calls", f"{round(time.timestamp())} {mark}\n")

    lines.foreachRDD(note_input)


def feed(folder, life, label, dice):
    """Append to a file, and now and then to a new one. Many batches get nothing."""
    if count := dice.choice([0, 0, 3, 10, 30]):
        lines = "".join(f"{life}.{label}.{n}\n" for n in range(count))
        append(folder / "in" / f"{life // 20}.log", lines)


def append(path, text):
    """In one system call, so that a kill leaves no part of a line."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.write(descriptor, text.encode())
    os.close(descriptor)
