"""For type checkers only. A line with an ignore must fail, or its ignore is reported as unused."""

# pyright: reportUnnecessaryTypeIgnoreComment=true
from dataclasses import dataclass
from datetime import datetime
from operator import add, sub
from typing import assert_type

from dstreams import RDD, DStream, KafkaRecord, ResultIterable, State, StateSpec, StreamingContext


@dataclass
class Click:
    user: str
    cents: int


def total(user: str, cents: int, state: State[int]) -> float:
    state.update((state.getOption() or 0) + cents)
    state.update(user)  # type: ignore[arg-type]
    return state.get() / 100


def running(new: list[int], old: float | None) -> float:
    return sum(new) + (old or 0)


def users(time: datetime, clicks: RDD[Click]) -> RDD[str]:
    return clicks.map(lambda click: click.user)


def inputs(ssc: StreamingContext) -> None:
    assert_type(ssc.queueStream([[Click("ann", 1)]]), DStream[Click])
    assert_type(ssc.textFileStream("logs"), DStream[str])
    ssc.textFileStream("logs").map(lambda line: line.splt())  # type: ignore[attr-defined]
    assert_type(ssc.kafkaStream("broker", "clicks"), DStream[KafkaRecord])
    ssc.kafkaStream("broker", "clicks").map(lambda r: r.valu)  # type: ignore[attr-defined]


def word_count(lines: DStream[str]) -> None:
    ones = lines.flatMap(lambda line: line.split()).map(lambda word: (word, 1))
    assert_type(ones.reduceByKey(add), DStream[tuple[str, int]])
    assert_type(ones.reduceByKey(lambda a, b: a + b), DStream[tuple[str, int]])
    assert_type(ones.reduceByKeyAndWindow(add, sub, 10), DStream[tuple[str, int]])
    assert_type(lines.countByValueAndWindow(10, 5), DStream[tuple[str, int]])
    assert_type(ones.updateStateByKey(running), DStream[tuple[str, float]])
    assert_type(ones.mapWithState(StateSpec.function(total)).glom(), DStream[list[float]])
    lines.groupByKey()  # type: ignore[misc]


def records(lines: DStream[str]) -> None:
    clicks = lines.flatMap(lambda line: line.split()).map(lambda word: Click(word, 1))
    assert_type(clicks.window(10), DStream[Click])
    clicks.filter(lambda click: click.usr)  # type: ignore[attr-defined]
    assert_type(clicks.mapPartitions(lambda some: [c.user for c in some]), DStream[str])
    assert_type(clicks.transform(lambda rdd: rdd.map(lambda click: click.cents)), DStream[int])
    assert_type(clicks.transform(users), DStream[str])
    clicks.foreachRDD(lambda rdd: print(rdd.first().user))
    clicks.foreachRDD(lambda time, rdd: print(time.year, rdd.first().user))
    clicks.foreachRDD(lambda time, rdd: time.yeer)  # type: ignore[arg-type, misc]
    clicks.foreachRDD(lambda rdd: rdd.first().usr)  # type: ignore[attr-defined]
    clicks.lateRecords()  # type: ignore[attr-defined]
    timed = clicks.withWatermark(lambda click: click.cents, 5).dropDuplicates()
    timed.map(lambda click: click.usr)  # type: ignore[attr-defined]


def pairs(clicks: DStream[Click]) -> None:
    spent = clicks.map(lambda click: (click.user, click.cents)).reduceByKey(lambda a, b: a + b)
    assert_type(spent, DStream[tuple[str, int]])
    by_user = clicks.map(lambda click: (click.user, click))
    assert_type(spent.join(by_user), DStream[tuple[str, tuple[int, Click]]])
    spent.join(by_user).mapValues(lambda both: both[1].usr)  # type: ignore[attr-defined]
    assert_type(spent.leftOuterJoin(by_user), DStream[tuple[str, tuple[int, Click | None]]])
    assert_type(by_user.groupByKeyAndWindow(10, 5), DStream[tuple[str, ResultIterable[Click]]])
    assert_type(spent.groupByKey(), DStream[tuple[str, ResultIterable[int]]])
    assert_type(spent.updateStateByKey(running), DStream[tuple[str, float]])
    totals = spent.mapWithState(StateSpec.function(total))
    assert_type(totals.glom(), DStream[list[float]])
    assert_type(totals.stateSnapshots(), DStream[tuple[str, int]])
    by_user.mapWithState(StateSpec.function(total))  # type: ignore[arg-type]
