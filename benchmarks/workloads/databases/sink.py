"""Both sides begin with the records in memory, and must store the same.

The client is one process. The sink's side is a whole job, so it includes staging and the commit.
"""

import tempfile
import time
from contextlib import ExitStack

from benchmarks.jobs.protocol import MASTER, Settings, report
from benchmarks.workloads.databases import clients
from benchmarks.workloads.databases.clients import records
from dstreams import ManualClock, SparkContext, StreamingContext


def with_client(case, kind, size, batches):
    inputs = [records(kind, number, size, case.width) for number in range(batches)]
    with case.client() as write:
        start = time.perf_counter()
        for batch in inputs:
            write(batch[0].rows() if kind == "frames" else batch)
        return time.perf_counter() - start


def with_sink(sc, case, kind, size, batches):
    width, parts = case.width, sc.defaultParallelism

    def share(batch, part):
        whole = records(kind, batch, size, width)
        span = slice(size * part // parts, size * (part + 1) // parts)
        return [whole[0][span]] if kind == "frames" else whole[span]

    def batch_rdd(batch):
        return sc.parallelize([], parts).mapPartitionsWithIndex(lambda part, _: share(batch, part))

    # Each worker makes every batch now, since it is not known which partition it will get.
    sc.parallelize(range(parts), parts).foreach(lambda _: [share(n, 0) for n in range(batches)])
    inputs = list(map(batch_rdd, range(batches)))
    with tempfile.TemporaryDirectory(dir=".") as checkpoint:
        ssc = StreamingContext(sc, 1, clock=(clock := ManualClock(time.time())))
        ssc.checkpoint(checkpoint)
        ssc.queueStream(inputs).saveTo(case.sink)
        ssc.start()
        start = time.perf_counter()
        clock.advance(batches)
        seconds = time.perf_counter() - start
        ssc.stop(stopSparkContext=False)
    return seconds


settings = Settings.from_command_line()
load = settings.kind, settings.size, settings.timed_batches
with ExitStack() as servers, SparkContext(MASTER) as sc:
    case = clients.start(settings.store, settings.mode, servers)
    # The first run warms up, and compares.
    for run in range(1 + settings.repeats):
        case.reset()
        client = with_client(case, *load)
        expected = None if run else case.stored()
        case.reset()
        seconds = with_sink(sc, case, *load)
        if run:
            report(seconds=seconds, client=client)
        elif not (expected and case.stored() == expected):
            raise SystemExit("The sink and the client stored different things.")
