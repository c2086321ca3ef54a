"""Watermarks, windows, duplicates and joins, on rows and on frames."""

from dataclasses import dataclass

from events import AGGREGATES, DELAY, EVENTS, GROUPINGS, OTHERS, SCHEMA, rows
from launch import launch, show, shown

from dstreams import agg, windows

WINDOWS = {
    "tumbling": windows.tumbling(10),
    "sliding": windows.sliding(30, 20),
    "session": windows.session(6),
}


@dataclass(frozen=True)
class Account:
    name: str


def define(ssc):
    events, others = ssc.queueStream(rows(EVENTS), name="events"), ssc.queueStream(rows(OTHERS))
    define_form("rows", events, others)
    define_form("frames", events.toFrames(SCHEMA), others.toFrames(SCHEMA))
    # These have no names.
    timed = events.withWatermark("ts", DELAY)
    values = agg.fold(set(), lambda seen, row: seen | {row["v"]}, set.union)
    folded = timed.windowAggregate(WINDOWS["sliding"], lambda row: Account(row["k"]), seen=values)
    show("fold", folded.map(lambda row: (row["key"].name, row["window_end"], *sorted(row["seen"]))))
    show("unnamed duplicates", timed.dropDuplicates())
    timed.foreachRDD(lambda rdd: shown.setdefault("watermarks", []).append(timed.watermark()))
    timed.foreachRDD(lambda rdd: shown.update(late=timed.lateCount()))


def define_form(form, events, others):
    def add(name, operator, *arguments, **options):
        show(f"{form}-{name}", operator(*arguments, name=f"{form}-{name}", **options))

    aggregates = {name: getattr(agg, kind)(of) for name, (kind, of) in AGGREGATES.items()}
    timed = events.withWatermark("ts", DELAY, name=f"{form}-numbers")
    zoned = events.withWatermark("at", DELAY, name=f"{form}-instants")
    right = others.withWatermark("ts", DELAY, name=f"{form}-others")
    for kind, window in WINDOWS.items():
        for mode in ("final", "update"):
            add(f"{kind}-{mode}", timed.windowAggregate, window, "k", mode=mode, **aggregates)
        add(f"{kind}-zoned", zoned.windowAggregate, window, ["zoned", "text"], **aggregates)
    for name, by in GROUPINGS.items():
        add(f"window-{name}", timed.windowAggregate, WINDOWS["sliding"], by, total=agg.sum("v"))
        add(f"duplicates-{name}", timed.dropDuplicates, by or None)
    for how in ("inner", "left"):
        add(f"join-{how}", timed.joinWithin, right, (-1, 4), "k", how=how)
    add("join-zoned", timed.joinWithin, right, (-1, 4), ["zoned", "raw"], how="left")


launch(define)
