"""One life of a checkpointed job after another, on a manual clock."""

import contextlib
import json
from pathlib import Path

from dstreams import ManualClock, SparkConf, SparkContext, StreamingContext


class Life:
    """The job from one start to its end. `seen[name][second]` is a batch of a watched stream."""

    def __init__(self, sc, checkpoint, at, interval):
        self.sc = sc
        self.clock = ManualClock(at)
        self.ssc = StreamingContext(sc, interval, clock=self.clock)
        if checkpoint:
            self.ssc.checkpoint(checkpoint, resume=True)
        self.seen = {}

    def queue(self, batches):
        return self.ssc.queueStream([self.sc.parallelize(batch, 2) for batch in batches])

    def timed(self, batches):
        """A stream that has `batches[second]` at that second, however the job got there."""
        return self.ssc.queueStream([]).transform(
            lambda time, _: self.sc.parallelize(batches.get(time.timestamp(), []), 2)
        )

    def watch(self, stream, name=None):
        seen = self.seen[name] = {}
        stream.foreachRDD(lambda time, rdd: seen.update({time.timestamp(): sorted(rdd.collect())}))
        return seen

    def run(self, seconds):
        self.ssc.start()
        if seconds:
            self.clock.advance(seconds)


@contextlib.contextmanager
def life(checkpoint, at=0, *, interval=1, master="inline", partitions=2, settings=()):
    conf = SparkConf().setAll(dict(settings).items())
    if master == "inline":
        conf.set("spark.default.parallelism", str(partitions))
    with SparkContext(master, conf=conf) as sc:
        job = Life(sc, checkpoint, at, interval)
        try:
            yield job
        finally:
            job.ssc.stop(stopSparkContext=False)


class Crash(Exception):
    """Ends a life in the middle of a batch."""


def crash_at(stream, second):
    def output(time, rdd):
        if time.timestamp() == second:
            raise Crash

    stream.foreachRDD(output)


def published(folder, parse=json.loads):
    """What a reader finds in the folder of a file sink: each batch's records, in time order."""
    batches = (path for path in Path(folder).glob("*") if not path.name.startswith("."))
    return [
        [parse(line) for part in sorted(batch.glob("part-*")) for line in _lines(part)]
        for batch in sorted(batches)
    ]


def _lines(path):
    return path.read_bytes().decode().split("\n")[:-1]


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
