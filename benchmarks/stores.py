"""Time each database sink, and the Redis source, beside its client's own bulk path.

Both sides begin with the records in memory. The client is one process. The sink's side is a whole
job with a checkpoint, so it includes staging and the commit. Both must store the same.
It needs the tests' servers.
"""

import contextlib
import statistics
import sys
import tempfile
import time
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "tests"))

from store_cases import CHUNK, Case, all_cases, records
from support.redis_server import RedisServer

from dstreams import ManualClock, SparkContext, StreamingContext

TARGET = 0.7
KINDS = ("rows", "frames")


def with_client(case: Case, kind: str, size: int, batches: int) -> float:
    inputs = [records(kind, number, size, case.width) for number in range(batches)]
    with case.client() as write:
        start = time.perf_counter()
        for batch in inputs:
            write(batch[0].rows() if kind == "frames" else batch)
        return time.perf_counter() - start


def with_sink(sc: SparkContext, case: Case, kind: str, size: int, batches: int) -> float:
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
    with tempfile.TemporaryDirectory() as checkpoint:
        ssc = StreamingContext(sc, 1, clock=(clock := ManualClock(time.time())))
        ssc.checkpoint(checkpoint)
        ssc.queueStream(inputs).saveTo(case.sink)
        ssc.start()
        start = time.perf_counter()
        clock.advance(batches)
        seconds = time.perf_counter() - start
        ssc.stop(stopSparkContext=False)
    return seconds


def compare(sc: SparkContext, case: Case, *load: object, runs: int) -> tuple[float, float]:
    """The median seconds of the client and of the sink. A first run warms up, and compares."""
    ours, theirs = [], []
    for run in range(runs + 1):
        case.reset()
        theirs.append(with_client(case, *load))
        expected = None if run else case.stored()
        case.reset()
        ours.append(with_sink(sc, case, *load))
        if not run and not (expected and case.stored() == expected):
            raise SystemExit("The sink and the client stored different things.")
    return statistics.median(theirs[1:]), statistics.median(ours[1:])


def read_stream(sc: SparkContext, kind: str, size: int, runs: int) -> tuple[float, float]:
    """The median seconds that `XRANGE` and the source take to add up a field of every entry."""

    def with_range() -> int:
        total, start = 0, "-"
        while entries := redis.xrange("s", start, count=CHUNK):
            total += sum(int(fields["n"]) for _, fields in entries)
            start = f"({entries[-1][0]}"
        return total

    def with_source() -> int:
        totals: list[int] = []
        ssc = StreamingContext(sc, 1)
        ssc.checkpoint(folder)
        if kind == "frames":
            frames = ssc.redisFrameStream(server.url, "s", {"k": str, "n": int, "price": float})
            frames.foreachFrame(lambda frame: totals.append(frame["n"].sum()))
        else:
            numbers = ssc.redisStream(server.url, "s").map(lambda entry: int(entry.fields["n"]))
            numbers.foreachRDD(lambda rdd: totals.append(rdd.sum()))
        ssc.drain()
        return sum(totals)

    seconds: dict[object, list[float]] = {with_range: [], with_source: []}
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder)) as server,
        server.client() as redis,
    ):
        rows, pipeline = records("rows", 0, size, 3), redis.pipeline(transaction=False)
        for k, n, price in rows:
            pipeline.xadd("s", {"k": k, "n": n, "price": price})
        pipeline.execute()
        for read in [with_range, with_source] * (runs + 1):
            start = time.perf_counter()
            total = read()
            seconds[read].append(time.perf_counter() - start)
            if total != sum(n for _, n, _ in rows):
                raise SystemExit("The source and the client read different things.")
    return statistics.median(seconds[with_range][1:]), statistics.median(seconds[with_source][1:])


def main(
    only: Annotated[str, typer.Option(help="A pattern, such as 'redis*'")] = "*",
    size: Annotated[int, typer.Option(help="Records in a batch")] = 100_000,
    batches: int = 3,
    runs: int = 3,
    workers: Annotated[int | None, typer.Option(help="By default, one for each core")] = None,
) -> None:
    def show(name: str, kind: str, theirs: float, ours: float) -> None:
        rates = "".join(f"{size * batches / seconds:>11,.0f}" for seconds in (theirs, ours))
        remark = "" if theirs / ours >= TARGET else f"  under {TARGET:.0%}"
        print(f"{name:<21}{kind:<8}{rates}{theirs / ours:>7.0%}{remark}", flush=True)

    print(f"{'':<21}{'kind':<8}{'client/s':>11}{'dstreams/s':>11}{'share':>7}")
    with contextlib.ExitStack() as servers, SparkContext(f"local[{workers or '*'}]") as sc:
        for name, make in all_cases(servers).items():
            for kind in KINDS if fnmatchcase(name, only) else ():
                show(name, kind, *compare(sc, make(), kind, size, batches, runs=runs))
        for kind in KINDS if fnmatchcase("redis source", only) else ():
            show("redis source", kind, *read_stream(sc, kind, size * batches, runs))


if __name__ == "__main__":
    typer.run(main)
