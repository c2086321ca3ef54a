"""Word count and ads in Pathway, on static input with no persistence, timed on all input."""

import os
import time
from typing import Any

import pathway as pw
from protocol import WORKERS, Settings, digest_of, report


class Event(pw.Schema):
    ad_id: str
    event_type: str
    event_time: int


class Campaign(pw.Schema):
    ad_id: str
    campaign: str


def split(line: str) -> list[str]:
    return line.split(" ")


def wordcount(settings: Settings) -> pw.Table:
    lines = pw.io.plaintext.read(settings.input, mode="static")
    words = lines.select(word=pw.apply(split, pw.this.data)).flatten(pw.this.word)
    return words.groupby(pw.this.word).reduce(pw.this.word, n=pw.reducers.count())


def ads(settings: Settings) -> pw.Table:
    campaigns = pw.debug.table_from_rows(Campaign, list(settings.campaigns().items()))
    events = pw.io.jsonlines.read(settings.input, schema=Event, mode="static")
    views = events.filter(pw.this.event_type == "view")
    joined = views.join(campaigns, pw.left.ad_id == pw.right.ad_id)
    keys = (pw.this.campaign, pw.this.bucket)
    rows = joined.select(pw.right.campaign, bucket=pw.left.event_time // 10_000)
    return rows.groupby(*keys).reduce(*keys, n=pw.reducers.count())


def main() -> None:
    os.environ["PATHWAY_THREADS"] = str(WORKERS)
    settings = Settings.from_command_line()
    counts = {"wordcount": wordcount, "ads": ads}[settings.job](settings)
    columns = counts.column_names()
    latest: dict[Any, dict[str, Any]] = {}

    def keep(key: Any, row: dict[str, Any], time: int, is_addition: bool) -> None:
        if is_addition:
            latest[key] = row

    pw.io.subscribe(counts, keep)
    start = time.perf_counter()
    pw.run(monitoring_level=pw.MonitoringLevel.NONE)
    seconds = time.perf_counter() - start
    report(seconds, digest_of([row[name] for name in columns] for row in latest.values()))


if __name__ == "__main__":
    main()
