"""`XRANGE` and the Redis source each add up a field of every entry of a stream."""

import time
from pathlib import Path

from support.redis_server import RedisServer

from benchmarks.jobs.protocol import MASTER, Settings, checkpoint_folder, report
from benchmarks.workloads.databases.clients import CHUNK, records
from dstreams import SparkContext, StreamingContext


def with_client(run):
    total, start = 0, "-"
    while entries := redis.xrange("s", start, count=CHUNK):
        total += sum(int(fields["n"]) for _, fields in entries)
        start = f"({entries[-1][0]}"
    return total


def with_source(run):
    ssc, totals = StreamingContext(sc, 1), []
    ssc.checkpoint(f"{checkpoint_folder()}-{run}")
    if settings.kind == "frames":
        frames = ssc.redisFrameStream(server.url, "s", {"k": str, "n": int, "price": float})
        frames.foreachFrame(lambda frame: totals.append(frame["n"].sum()))
    else:
        numbers = ssc.redisStream(server.url, "s").map(lambda entry: int(entry.fields["n"]))
        numbers.foreachRDD(lambda rdd: totals.append(rdd.sum()))
    ssc.drain()
    return sum(totals)


settings = Settings.from_command_line()
rows = records("rows", 0, settings.size * settings.timed_batches, 3)
with RedisServer(Path.cwd()) as server, server.client() as redis, SparkContext(MASTER) as sc:
    pipeline = redis.pipeline(transaction=False)
    for k, n, price in rows:
        pipeline.xadd("s", {"k": k, "n": n, "price": price})
    pipeline.execute()
    # The first run warms up.
    for run in range(1 + settings.repeats):
        figures = {}
        for figure, read in (("client", with_client), ("seconds", with_source)):
            start = time.perf_counter()
            total = read(run)
            figures[figure] = time.perf_counter() - start
            if total != sum(n for _, n, _ in rows):
                raise SystemExit("The source and the client read different things.")
        if run:
            report(**figures)
