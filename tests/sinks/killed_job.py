"""A job that saves to a sink, and is killed in one batch after another, each time a little later.

Run as a program: FOLDER KIND CLIENT..., with the sink pickled in FOLDER/sink. It forks each life of
the job, which saves the time of importing the modules again.
"""

import importlib
import os
import pickle
import signal
import sys
import threading
from pathlib import Path

from restart.lives import life
from support.faults import die

from dstreams import sinks
from dstreams.testing.steps import observe_steps

# A number is the share of the sink's own lines of code that publishing gets to run.
MOMENTS = ["staged", "committed", 0.15, 0.4, 0.65, 0.8, 0.95, "published"]
# Each life leaves one batch alone, to count those lines. The last one ends in order.
BATCHES = [
    [{"k": f"key{batch}.{n}", "n": n + 1} for n in range(9)]
    for batch in range(2 * len(MOMENTS) + 1)
]
SINKS_FOLDER = os.path.dirname(sinks.__file__)


class Killer:
    def __init__(self, moment, second):
        self.moment, self.second = moment, second
        self.is_armed = self.is_publishing = False
        self.lines = self.lines_before = 0
        threading.settrace(self.trace)
        sys.settrace(self.trace)
        observe_steps(self.before, self.after)

    def arm(self, time, rdd):
        self.is_armed = time.timestamp() == self.second

    def before(self, step):
        if step == "publish":
            self.is_publishing, self.lines_before, self.lines = True, self.lines, 0

    def after(self, step):
        self.is_publishing = False
        ends = {"staged": "compute", "committed": "manifest"}
        if self.is_armed and step == ends.get(self.moment, "publish"):
            die()

    def trace(self, frame, event, argument):
        if not (self.is_publishing and frame.f_code.co_filename.startswith(SINKS_FOLDER)):
            return None
        self.lines += 1
        is_counted = self.is_armed and isinstance(self.moment, float)
        if is_counted and self.lines >= self.moment * self.lines_before:
            die()
        return self.trace


def live(folder, kind, number):
    second = 2 * number + 2
    killer = Killer(MOMENTS[number], second) if number < len(MOMENTS) else None
    with life(folder / "checkpoint", 2 * number) as job:
        records = job.ssc.queueStream([job.sc.parallelize(batch, 3) for batch in BATCHES])
        if killer:
            records.foreachRDD(killer.arm)
        stream = records.toFrames({"k": str, "n": int}) if kind == "frames" else records
        stream.saveTo(pickle.loads((folder / "sink").read_bytes()))
        job.run(2)


def main(folder, kind, *clients):
    for module in (*clients, *["dstreams.operators.frame_nodes"] * (kind == "frames")):
        importlib.import_module(module)
    for number in range(len(MOMENTS) + 1):
        if not (child := os.fork()):
            live(Path(folder), kind, number)
            return
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status == (-signal.SIGKILL if number < len(MOMENTS) else 0), number


if __name__ == "__main__":
    main(*sys.argv[1:])
