"""A source with partitions that a test fills, and short ways to count in windows."""

import json

from dstreams import Source, agg, windows


class Topic(Source):
    """Lists of records. A batch takes at most `per_batch` of each that is not `stalled`."""

    def __init__(self, per_batch=100, **partitions):
        self.logs_by_name = partitions
        self.per_batch = per_batch
        self.stalled = set()

    def start(self, surroundings, position):
        self.surroundings = surroundings
        self.offsets = position or dict.fromkeys(self.logs_by_name, 0)

    def plan(self, limit):
        plan = [
            (name, start, min(len(self.logs_by_name[name]), start + self.per_batch))
            for name, start in self.offsets.items()
            if name in self.lagging() and name not in self.stalled
        ]
        return self.replay(plan) or None

    def replay(self, plan):
        self.offsets.update((name, end) for name, _, end in plan)
        return plan

    def read(self, plan):
        pieces = [self.logs_by_name[name][start:end] for name, start, end in plan or ()]
        return self.surroundings.rdd(lambda piece: [piece], pieces)

    def position(self):
        return dict(self.offsets)

    def partitions(self, plan):
        return [name for name, _, _ in plan or ()]

    def lagging(self):
        return [name for name, log in self.logs_by_name.items() if self.offsets[name] < len(log)]


def timed(times, delay=0, **options):
    """A stream whose records are their own times."""
    return times.withWatermark(lambda time: time, delay, **options)


def counts(stream, size=10):
    """(start, count) for each tumbling window."""
    counted = stream.windowAggregate(windows.tumbling(size), n=agg.count())
    rows = counted.rows() if hasattr(counted, "rows") else counted
    return rows.map(lambda window: (window["window_start"], window["n"]))


def collect(stream):
    """A list that gains the stream's records."""
    records = []
    stream.foreachRDD(lambda rdd: records.extend(rdd.collect()))
    return records


def filled(seen):
    return {number: batch for number, batch in seen.items() if batch}


def write_times(path, times):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps({"t": time}) + "\n" for time in times)
