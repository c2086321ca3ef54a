"""A job with every kind of stored data. It made the checkpoints beside it, and resumes them.

    python job.py CHECKPOINT MASTER [unfinished | unpublished]

With the last argument it starts afresh, and kills itself before or after the commit of batch 4.
The checkpoints stand for those that users hold: never make them again, or change them.
"""

import datetime
import os
import signal
import socket
import sys
import time
from dataclasses import dataclass
from operator import add, sub
from pathlib import Path

from dstreams import ManualClock, SparkContext, StateSpec, StreamingContext, agg, sinks

START = 1_700_000_000
KEYS = ["é", -7, 2.5, None, b"x", ("a", 1), datetime.date(2024, 2, 29)]
BATCHES = [
    [("a", 1), ("b", 2), ("idle", 3)],
    [("a", 10), ("c", 20)],
    [("b", 100)],
    [("a", 1000)],
    [("c", 10000)],
    [("a", 100000)],
    [],
]

checkpoint, master, crash = [*sys.argv[1:], None][:3]


@dataclass
class Visit:
    amounts: list


def visit(key, value, state):
    if state.isTimingOut():
        return key, "timed out", state.get().amounts
    state.update(Visit([*state.get().amounts, value] if state.exists() else [value]))
    return key, "seen", state.get().amounts


def total(values, before):
    return sum(values) + (before or 0)


class Printer(sinks.Sink):
    def publish(self, delivery, staged):
        # Through the module, or the connection would be sent to the workers with this class.
        sys.modules["__main__"].die_at("unpublished", delivery.time // 1000 - START)
        say("published", delivery.time // 1000 - START, staged.collect())


def say(name, number, records):
    print(repr((name, number, sorted(records, key=repr))), flush=True)


def show(name, stream):
    stream.foreachRDD(lambda at, rdd: say(name, round(at.timestamp()) - START, rdd.collect()))


def send(line):
    connection.sendall(line + b"\n")
    for _ in range(6000):
        if any(line in log.read_bytes() for log in Path(checkpoint).glob("*/source.Socket*")):
            return
        time.sleep(0.005)
    raise TimeoutError(line)


def die_at(moment, number):
    if (moment, number) == (crash, 4):
        send(b"logged only")
        os.kill(os.getpid(), signal.SIGKILL)


server = socket.create_server(("127.0.0.1", 0))
sc = SparkContext(master)
clock = ManualClock(START if crash else START + 4)
ssc = StreamingContext(sc, 1, clock=clock)
ssc.checkpoint(checkpoint, resume=not crash)

pairs = ssc.queueStream(BATCHES)
keyed = pairs.flatMap(lambda pair: [(key, pair[1]) for key in KEYS])
show("totals", keyed.updateStateByKey(total).map(lambda pair: (str(pair[0]), pair[1])))
show("visits", pairs.mapWithState(StateSpec.function(visit).timeout(3), name="visits"))
show("window", pairs.window(3))
show("inverse", pairs.reduceByKeyAndWindow(add, sub, 5, 1))
frames = pairs.toFrames({"key": str, "n": int})
running = frames.runningAggregate("key", count=agg.count(), sum=agg.sum("n"), mean=agg.mean("n"))
show("running", running.rows().map(lambda row: tuple(row.values())))
show("lines", ssc.socketTextStream(*server.getsockname()).window(4))
pairs.saveTo(Printer())
pairs.foreachRDD(lambda at, rdd: die_at("unfinished", round(at.timestamp()) - START))

ssc.start()
connection, _ = server.accept()
if crash:
    for number in range(1, 5):
        send(b"line %d" % number)
        clock.advance(1)
clock.advance(3)
ssc.stop()
