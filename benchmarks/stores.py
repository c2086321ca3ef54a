"""Time each database sink beside its client's own bulk path, and check that both store the same.

Both sides begin with the records in memory. The client is one process. The sink's side is a whole
job with a checkpoint, so it includes staging and the commit. It needs the tests' servers.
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

from store_cases import Case, all_cases, records

from dstreams import ManualClock, SparkContext, StreamingContext

TARGET = 0.7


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


def main(
    only: Annotated[str, typer.Option(help="A pattern, such as 'redis*'")] = "*",
    size: Annotated[int, typer.Option(help="Records in a batch")] = 100_000,
    batches: int = 3,
    runs: int = 3,
    workers: Annotated[int | None, typer.Option(help="By default, one for each core")] = None,
) -> None:
    print(f"{'':<21}{'kind':<8}{'client/s':>11}{'sink/s':>11}{'share':>7}")
    with contextlib.ExitStack() as servers, SparkContext(f"local[{workers or '*'}]") as sc:
        for name, make in all_cases(servers).items():
            for kind in ("rows", "frames") if fnmatchcase(name, only) else ():
                theirs, ours = compare(sc, make(), kind, size, batches, runs=runs)
                rates = "".join(f"{size * batches / seconds:>11,.0f}" for seconds in (theirs, ours))
                remark = "" if theirs / ours >= TARGET else f"  under {TARGET:.0%}"
                print(f"{name:<21}{kind:<8}{rates}{theirs / ours:>7.0%}{remark}", flush=True)


if __name__ == "__main__":
    typer.run(main)
