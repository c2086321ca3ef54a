"""A job whose driver is killed in its second batch: `python -m restart.crashing_job DIR POINT`.

The point is a step of the commit, after which it dies. With "everywhere", a fork dies at each of
the batch's changes to the file system in turn, and leaves a folder named by its number.
"""

import itertools
import os
import sys
from operator import add, sub
from pathlib import Path

from restart.lives import life
from support.faults import die

from dstreams import StateSpec, sinks
from dstreams.testing.steps import observe_steps

BATCHES = ["a b c d\na a\n", "a e\nb\n?\n", "a\nf c\n"]


def count(key, value, state):
    if state.isTimingOut():
        return key, -state.get()
    state.update((state.getOption() or 0) + value)
    return key, state.get()


def pair(word):
    if not word.isalpha():
        raise ValueError(word)
    return word, 1


def define(job, folder):
    (folder / "in").mkdir(parents=True, exist_ok=True)
    lines = job.ssc.textFileStream(folder / "in")
    pairs = lines.flatMap(str.split).map(pair)
    counts = pairs.mapWithState(StateSpec.function(count).timeout(1))
    counts.saveTo(sinks.Files(folder / "counts", "json"))

    def note(time, rdd):
        with open(folder / "calls", "a") as file:
            print(round(time.timestamp()), *rdd.collect(), sep=",", file=file)

    lines.foreachRDD(note)
    pairs.reduceByKeyAndWindow(add, sub, 5).saveAsTextFiles(folder / "windows" / "at")
    job.ssc.deadLetters(sinks.Files(folder / "dead", "json", columns=["record"]))


def feed(folder, second):
    (folder / "in" / str(second)).write_text(BATCHES[second - 1])


def run_two_batches(folder, master, before_the_second):
    with life(folder / "checkpoint", master=master) as job:
        define(job, folder)
        job.run(0)
        feed(folder, 1)
        job.clock.advance(1)
        feed(folder, 2)
        before_the_second()
        job.clock.advance(1)


def die_at_change(number):
    changes = itertools.count()

    def audit(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = is_write or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
        if is_change and next(changes) == number:
            die()

    sys.addaudithook(audit)


def die_everywhere(root):
    for number in itertools.count():
        if not os.fork():
            run_two_batches(root / str(number), "inline", lambda n=number: die_at_change(n))
            os._exit(0)
        if not os.WIFSIGNALED(status := os.wait()[1]):
            sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    root, point = Path(sys.argv[1]), sys.argv[2]
    if point == "everywhere":
        die_everywhere(root)
    run_two_batches(root, "local[2]", lambda: observe_steps(after=lambda s: s == point and die()))
