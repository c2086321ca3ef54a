"""One life of a checkpointed job after another, on a manual clock."""

import contextlib
import json
from pathlib import Path

from dstreams import SparkConf, SparkContext, StreamingContext
from dstreams.testing import Crash, Launch


class Life(Launch):
    """`seen[name][second]` is a batch of a watched stream."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seen = {}

    def timed(self, batches):
        return self.generate(lambda second: batches.get(second, []))

    def watch(self, stream, name=None):
        self.seen[name] = super().watch(stream)
        return self.seen[name]


@contextlib.contextmanager
def life(checkpoint, at=0, *, interval=1, master="inline", partitions=2, settings=()):
    conf = SparkConf().setAll(dict(settings).items())
    if master == "inline":
        conf.set("spark.default.parallelism", str(partitions))
    with (
        SparkContext(master, conf=conf) as sc,
        Life(StreamingContext(sc, interval), checkpoint, at) as job,
    ):
        yield job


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
