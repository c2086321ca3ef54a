"""A live job over web logs: a blacklist join, visits as state with a timeout, and a window."""

import contextlib
import signal
import tempfile
import threading
from datetime import datetime
from operator import add, itemgetter, sub
from pathlib import Path

from dstreams import RDD, SparkConf, SparkContext, State, StateSpec, StreamingContext
from dstreams.cli.web_logs import BLOCKED, write_logs
from dstreams.settings import Settings
from dstreams.sites import count_as_program

count_as_program(__file__)

_IDLE_SECONDS = 3
_WINDOW_SECONDS = 10


def parse(line: str) -> tuple[str, str]:
    fields = line.split(" ")
    return fields[0], fields[6]


def track_visit(address: str, page: str | None, state: State) -> int | None:
    """Count a visitor's pages, and emit the count once they have gone quiet."""
    pages: int = state.getOption() or 0
    if state.isTimingOut():
        return pages
    state.update(pages + 1)
    return None


def define_job(ssc: StreamingContext, logs: Path) -> None:
    blacklist = ssc.sparkContext.parallelize(BLOCKED.items())
    hits = ssc.textFileStream(logs, newFilesOnly=False).map(parse)
    checked = hits.transform(lambda rdd: rdd.leftOuterJoin(blacklist, 2)).cache()
    blocked = checked.filter(lambda hit: hit[1][1] is not None)
    allowed = checked.filter(lambda hit: hit[1][1] is None).mapValues(itemgetter(0))

    ended = allowed.mapWithState(StateSpec.function(track_visit).timeout(_IDLE_SECONDS))
    views = allowed.map(lambda hit: (hit[1], 1)).reduceByKeyAndWindow(add, sub, _WINDOW_SECONDS, 1)

    def report(time: datetime, rdds: list[RDD]) -> RDD:
        allowed, blocked, visits, ended, views = rdds
        lengths = ended.collect()
        average = f", {sum(lengths) / len(lengths):.1f} pages each" if lengths else ""
        top = views.top(5, key=itemgetter(1))
        lines = [
            f"{time:%H:%M:%S}  {allowed.count():,} hits, {blocked.count():,} blocked",
            f"  visits: {visits.count():,} open, {len(lengths):,} ended{average}",
            f"  top pages, last {_WINDOW_SECONDS} s:",
            *(f"    {page:14}{n:8,} {'#' * (30 * n // (top[0][1] or 1))}" for page, n in top),
        ]
        if ssc.uiWebUrl:
            lines.append(f"  dashboard: {ssc.uiWebUrl}")
        return ssc.sparkContext.parallelize(lines, 1)

    screen = ssc.transform([allowed, blocked, ended.stateSnapshots(), ended, views], report)
    screen.foreachRDD(lambda rdd: print(*rdd.collect(), "", sep="\n", flush=True))


def run_demo(seconds: float | None, has_dashboard: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stopping = threading.Event()
    conf = SparkConf().setAppName("Web logs demo").set(Settings.ui.name, has_dashboard)
    with (
        tempfile.TemporaryDirectory(prefix="dstreams-demo-") as folder,
        SparkContext(conf=conf) as sc,
    ):
        logs = Path(folder, "logs")
        logs.mkdir()
        ssc = StreamingContext(sc, 1)
        ssc.checkpoint(Path(folder, "checkpoint"))
        define_job(ssc, logs)
        writer = threading.Thread(target=write_logs, args=(logs, stopping))
        print(f"Reading web logs as they appear in {logs}. Ctrl-C stops.\n", flush=True)
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
            writer.start()
            cleanup.callback(writer.join)
            cleanup.callback(stopping.set)
            ssc.start()
            ssc.awaitTermination(seconds)
