"""Visits and top pages from web server logs, into SQLite.

    dstreams run examples/web_logs.py LOGS_FOLDER [WORK_FOLDER]

Lines are in Common Log Format. Addresses in WORK_FOLDER/blacklist.txt are left out. The tables
`visits` and `top_pages` are in WORK_FOLDER/web.db. Unreadable lines go to WORK_FOLDER/rejected.
Kill the job and start it again: every hit still counts once.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from dstreams import SparkContext, StateSpec, StreamingContext, sinks

LINE = re.compile(r'(?P<ip>\S+) \S+ \S+ \[(?P<time>[^]]+)\] "\S+ (?P<page>[^ ?"]+)')
VISIT_TIMEOUT = 600
WINDOW, SLIDE = 60, 10


@dataclass
class Visit:
    started: str
    pages: int = 0


def parse(line):
    if not (hit := LINE.match(line)):
        raise ValueError("not in Common Log Format")
    return hit["ip"], (hit["time"], hit["page"])


def track(ip, hit, state):
    if state.isTimingOut():
        return {"ip": ip, "started": state.get().started, "pages": state.get().pages}
    visit = state.getOption() or Visit(started=hit[0])
    visit.pages += 1
    state.update(visit)
    return None


def top_ten(counts):
    """All ten ranks, so that a page which leaves the window also leaves the table."""
    top = counts.takeOrdered(10, key=lambda pair: (-pair[1], pair[0]))
    top += [("", 0)] * (10 - len(top))
    ranked = [{"rank": rank, "page": page, "hits": n} for rank, (page, n) in enumerate(top, 1)]
    return counts.context.parallelize(ranked, 1)


def define(ssc, logs, work):
    listed = work / "blacklist.txt"
    blacklist = ssc.sparkContext.broadcast(
        set(listed.read_text().split() if listed.exists() else ())
    )
    database = f"sqlite:///{work / 'web.db'}"
    ssc.deadLetters(sinks.Files(work / "rejected", "json"))

    lines = ssc.textFileStream(logs, newFilesOnly=False)
    hits = lines.map(parse).filter(lambda hit: hit[0] not in blacklist.value)

    ended = hits.mapWithState(StateSpec.function(track).timeout(VISIT_TIMEOUT), name="open_visits")
    ended.saveTo(sinks.Sql(database, "visits", mode="append", create=True))

    counts = hits.map(lambda hit: hit[1][1]).countByValueAndWindow(WINDOW, SLIDE, name="pages")
    counts.transform(top_ten).saveTo(sinks.Sql(database, "top_pages", key="rank", create=True))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    work = Path(sys.argv[2] if sys.argv[2:] else ".")
    ssc = StreamingContext(SparkContext(), 1)
    ssc.checkpoint(work / "checkpoint", resume=True)
    define(ssc, sys.argv[1], work)
    ssc.start()
    ssc.awaitTermination()
