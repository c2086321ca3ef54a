"""Timers, timeouts in event time, classes as keys and as state, and running aggregates."""

import enum
import os
from dataclasses import astuple, dataclass, field
from typing import NamedTuple

from events import AGGREGATES, EVENTS, GROUPINGS, KEYS, SCHEMA, ZERO, rows
from launch import START, launch, show

from dstreams import StateSpec, agg

# Each is a time, an order and what happens to it.
ORDERS = [
    [(0, "paid in time", "placed"), (1, "idle", "placed")],
    [(5, "never paid", "placed")],
    [(12, "paid early", "placed"), (13, "paid early", "paid")],
    [(14, "last", "placed")],
    [(15, "paid in time", "paid"), (28, "last", "seen")],
    [(33, "last", "seen")],
    [(100, "last", "seen")],
]


class Tier(enum.Enum):
    GOLD = 1


class Place(NamedTuple):
    town: str
    floor: int


@dataclass(frozen=True)
class Customer:
    name: str
    tier: Tier
    place: Place


@dataclass(frozen=True, slots=True)
class Entry:
    value: int


@dataclass
class Ledger:
    entries: list = field(default_factory=list)
    total: int = 0


def book(customer, value, state):
    ledger = state.getOption() or Ledger()
    ledger = Ledger([*ledger.entries, Entry(value)], ledger.total + value)
    state.update(ledger)


def plain(pair):
    customer, ledger = pair
    assert customer == Customer(customer.name, Tier.GOLD, Place("Ulm", 2))
    return customer.name, tuple(astuple(entry)[0] for entry in ledger.entries), ledger.total


def track(order, event, state):
    if state.isTimingOut():
        return order, "timed out", state.get()
    state.update((state.getOption() or 0) + 1)
    if event == "placed":
        state.setEventTimer(state.eventTime() + 20, "unpaid")
        state.setBatchTimer(state.batchTime() + 3, "remind")
    elif event == "paid":
        state.cancelTimer("unpaid")
    return None


def ring(order, name, state):
    at = state.eventTime() - ZERO if name == "unpaid" else state.batchTime() - START
    return order, name, at


def total(values, before):
    return sum(values) + (before or 0)


def define(ssc):
    events = ssc.queueStream(rows(EVENTS), name="events")
    orders = ssc.queueStream(ORDERS, name="orders").withWatermark(lambda row: ZERO + row[0], 5)
    spec = StateSpec.function(track).onTimer(ring).timeout(25, eventTime=True)
    show("timers", orders.map(lambda row: row[1:]).mapWithState(spec))
    customers = events.map(lambda row: (Customer(row["k"], Tier.GOLD, Place("Ulm", 2)), row["v"]))
    show("ledgers", customers.mapWithState(StateSpec.function(book)).stateSnapshots().map(plain))
    keyed = events.flatMap(lambda row: [((name, row[name]), row["v"]) for name in KEYS])
    show("totals", keyed.updateStateByKey(total))
    zoned = events.map(lambda row: (row["zoned"], row["v"]))
    show("zoned", zoned.updateStateByKey(total, name="zoned"))
    aggregates = {name: getattr(agg, kind)(of) for name, (kind, of) in AGGREGATES.items()}
    frames = events.toFrames(SCHEMA)
    # Each operator costs requests at a URL.
    for name in ["several"] if "CHECKPOINT" in os.environ else GROUPINGS:
        show(name, frames.runningAggregate(GROUPINGS[name], name=name, **aggregates))


launch(define)
