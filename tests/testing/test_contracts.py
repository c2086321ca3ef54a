"""The checks pass sound connectors, and catch each of the usual faults."""

import itertools
import json
import threading

import pytest

from dstreams import Source, sinks
from dstreams.testing import check_sink, check_source


class Sound(Source):
    def __init__(self, log):
        self.log = log

    def start(self, surroundings, position):
        self.surroundings, self.next = surroundings, position or 0

    def plan(self, limit):
        start, self.next = self.next, min(len(self.log), self.next + (limit.records or 100))
        return (start, self.next) if start < self.next else None

    def replay(self, plan):
        self.next = plan[1]
        return plan

    def read(self, plan):
        records = [record for record in self.log[slice(*plan or (0, 0))] if record is not None]
        return self.surroundings.context.parallelize(records)

    def position(self):
        return self.next


class TakesRecordsOffItsQueue(Sound):
    def read(self, plan):
        rdd = super().read(plan)
        self.log[: self.next] = [None] * self.next
        return rdd


class SkipsTheReplay(Sound):
    def replay(self, plan):
        super().replay(plan)


class PlansAfresh(Sound):
    def replay(self, plan):
        return super().replay((plan[0], len(self.log)))


class StaysBeforeTheReplay(Sound):
    def replay(self, plan):
        return plan


class IgnoresItsPosition(Sound):
    def start(self, surroundings, position):
        super().start(surroundings, None)


class StartsAtTheEnd(Sound):
    def start(self, surroundings, position):
        super().start(surroundings, len(self.log))


class ComparesWithATuple(Sound):
    def read(self, plan):
        return super().read(plan if isinstance(plan, tuple) else None)


class HasAnObjectAsPosition(Sound):
    def position(self):
        return object()


class NeverRunsDry(Sound):
    def plan(self, limit):
        return super().plan(limit) or (self.next, self.next)


def check(kind):
    log, numbers = [], itertools.count()

    def supply():
        log.extend(fresh := list(itertools.islice(numbers, 4)))
        return fresh

    check_source(lambda ssc: ssc.stream(kind(log)), supply, patience=0.05)


def test_a_sound_source_passes():
    check(Sound)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (TakesRecordsOffItsQueue, "lost .* in a batch that a crash made it repeat"),
        (SkipsTheReplay, r"lost \[4, 5, 6, 7\] after a crash that followed 'plan'"),
        (PlansAfresh, "gave unexpected .* in a batch that a crash made it repeat"),
        (StaysBeforeTheReplay, "repeated .* after a crash that followed 'plan'"),
        (IgnoresItsPosition, "repeated .* after a crash that followed 'manifest'"),
        (StartsAtTheEnd, "lost .* after a crash that followed 'manifest'"),
        (ComparesWithATuple, "lost"),
        (HasAnObjectAsPosition, "position .* is not JSON"),
        (NeverRunsDry, "A drain does not end"),
    ],
)
def test_a_faulty_source_is_caught(kind, message):
    with pytest.raises(AssertionError, match=message):
        check(kind)


class FileForEachDelivery(sinks.Sink):
    def __init__(self, folder):
        self.folder = folder

    def name(self, delivery):
        return f"{delivery.time}-{delivery.partition}"

    def write(self, delivery, records):
        (self.folder / self.name(delivery)).write_text(json.dumps(list(records)))


class Appends(FileForEachDelivery):
    def name(self, delivery):
        return str(len(list(self.folder.iterdir())))


class RemembersInItself(Appends):
    done = ()

    def publish(self, delivery, staged):
        if delivery not in self.done:
            super().publish(delivery, staged)
        self.done += (delivery,)


class IgnoresThePartition(FileForEachDelivery):
    def name(self, delivery):
        return str(delivery.time)


class WritesBeforeTheCommit(FileForEachDelivery):
    def stage(self, delivery, records):
        self.write(delivery, records)
        return []


class HoldsALock(FileForEachDelivery):
    def __init__(self, folder):
        self.lock = threading.Lock()


def check_in(folder, kind):
    check_sink(
        kind(folder), lambda: [r for f in folder.iterdir() for r in json.loads(f.read_text())]
    )


def test_a_sound_sink_passes(tmp_path):
    check_in(tmp_path, FileForEachDelivery)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Appends, "repeated .* after a crash that followed 'publish'"),
        (RemembersInItself, "repeated .* after a crash that followed 'publish'"),
        (IgnoresThePartition, r"lost \['1', '2', '3', '4'\] in batches of 3 partitions"),
        (WritesBeforeTheCommit, "gave unexpected .* before a batch's commit"),
        (HoldsALock, "cannot be pickled"),
    ],
)
def test_a_faulty_sink_is_caught(tmp_path, kind, message):
    with pytest.raises(AssertionError, match=message):
        check_in(tmp_path, kind)
