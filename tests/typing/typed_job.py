"""For type checkers only. A line with an ignore must fail, or its ignore is reported as unused."""

# pyright: reportUnnecessaryTypeIgnoreComment=true
from dataclasses import dataclass
from typing import assert_type

from dstreams import DStream, State, StateSpec


@dataclass
class Click:
    user: str
    cents: int


def total(user: str, cents: int, state: State[int]) -> float:
    state.update((state.getOption() or 0) + cents)
    state.update(user)  # type: ignore[arg-type]
    return state.get() / 100


def job(lines: DStream[str]) -> None:
    clicks = lines.flatMap(lambda line: line.split()).map(lambda word: Click(word, 1))
    assert_type(clicks.window(10), DStream[Click])
    clicks.filter(lambda click: click.usr)  # type: ignore[attr-defined]
    spent = clicks.map(lambda click: (click.user, click.cents)).reduceByKey(lambda a, b: a + b)
    assert_type(spent, DStream[tuple[str, int]])
    assert_type(spent.join(spent), DStream[tuple[str, tuple[int, int]]])
    totals = spent.mapWithState(StateSpec.function(total))
    assert_type(totals.glom(), DStream[list[float]])
    assert_type(totals.stateSnapshots(), DStream[tuple[str, int]])
