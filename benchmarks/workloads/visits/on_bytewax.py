import time

import bytewax.operators as op
from bytewax.dataflow import Dataflow

from benchmarks.jobs.dataflows import Lanes, Sink, on_workers
from benchmarks.jobs.protocol import combine, report
from benchmarks.workloads.visits.visits import extend, tally, user_and_time


def track(visit, now):
    visit = extend(visit, now)
    return visit, visit


def work(settings, run):
    flow, digests = Dataflow("visits"), []
    lines = op.input("read", flow, Lanes(settings.files))
    events = op.flat_map_batch("parse", lines, lambda batch: list(map(user_and_time, batch)))
    visits = op.stateful_map("track", events, track)
    op.output("tally", visits, Sink(lambda items: digests.append(tally(items))))
    run(flow)
    return combine(digests)


if __name__ == "__main__":
    start = time.perf_counter()
    digest = combine(on_workers(work))
    report(seconds=time.perf_counter() - start, digest=digest)
