"""Kills a job from Kafka to Kafka and PostgreSQL at random, crashes each server, and checks it.

    python tests/kafka/chaos.py --kills 100 --seed 1

The kills are those of tests/restart/chaos.py. Each server crashes under a running job.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from restart.chaos import Chaos, report
from support.kafka_broker import KafkaBroker
from support.postgres import Postgres, query

from dstreams import StateSpec, sinks

PARTITIONS = 3
KEYS = 40
RECORDS_PER_KILL = 200
# Of each partition in a batch, so that the input lasts.
RATE = 10


def make_account():
    """A closure, so that workers need not import this script."""

    def account(key, number, state):
        # No two attempts agree on the amount, so a batch that counted twice would show.
        amount = random.SystemRandom().randrange(1, 1000)
        count, total = state.getOption() or (0, 0)
        state.update((count + 1, total + amount))
        return {
            "key": key,
            "number": number,
            "amount": amount,
            "n": count + 1,
            "total": total + amount,
        }

    return account


class Job:
    def __init__(self, kafka, postgres):
        self.kafka, self.url = kafka, postgres.new_url()
        self.input, self.output = kafka.new_topic(PARTITIONS), kafka.new_topic(2)
        self.rate = RATE

    def fill(self, records, dice):
        """In transactions, a fifth of them aborted. Return each key's committed numbers."""
        producer = self.kafka.producer(transactional_id=self.input)
        producer.init_transactions(30)
        numbers = defaultdict(list)
        for start in range(0, records, RECORDS_PER_KILL):
            is_kept = dice.random() < 0.8
            producer.begin_transaction()
            for number in range(start, start + RECORDS_PER_KILL):
                key = f"k{dice.randrange(KEYS)}"
                producer.produce(self.input, str(number), key)
                numbers[key] += [number] if is_kept else []
            producer.flush(30)
            (producer.commit_transaction if is_kept else producer.abort_transaction)(30)
        return {key: kept for key, kept in numbers.items() if kept}

    def feed(self, folder, life, label, dice):
        """The input is all there at the start."""

    def define(self, ssc, folder):
        ssc.sparkContext._conf.set("spark.streaming.kafka.maxRatePerPartition", self.rate)
        pairs = ssc.kafkaStream(
            self.kafka.address, self.input, fields=["key", "value"], valueDecoder=int, group="chaos"
        )
        rows = pairs.mapWithState(StateSpec.function(make_account()))
        rows.saveTo(sinks.Kafka(self.kafka.address, self.output, key="key"))
        rows.saveTo(sinks.Sql(self.url, "events", create=True))
        columns = ["key", "amount"]
        rows.saveTo(sinks.Sql(self.url, "totals", mode="increment", key="key", columns=columns))

    def check(self, numbers):
        rows = [json.loads(value) for _, value in self.kafka.pairs(self.output)]
        by_key = defaultdict(list)
        for row in rows:
            by_key[row["key"]].append(row)
        found = {key: [row["number"] for row in own] for key, own in by_key.items()}
        assert found == numbers, "The topic does not have each key's records once, in order"
        for own in by_key.values():
            states = enumerate(accumulate(row["amount"] for row in own), 1)
            assert [(row["n"], row["total"]) for row in own] == list(states), "The state is wrong"
        stored = query(self.url, "SELECT key, number, amount, n, total FROM events")
        assert sorted(stored) == sorted(tuple(row.values()) for row in rows), "The tables differ"
        totals = {key: own[-1]["total"] for key, own in by_key.items()}
        assert dict(query(self.url, "SELECT * FROM totals")) == totals, "The increments are wrong"
        return len(rows)


class ServerChaos(Chaos):
    def __init__(self, folder, seed, job, servers, kills):
        super().__init__(folder, seed, job)
        dice = random.Random(seed)
        self._crashes = [(dice.randrange(kills // 2 + 1), server) for server in servers]

    def _start(self, life, dice, is_last=False):
        self._job.rate = 0 if is_last else RATE
        driver = super()._start(life, dice, is_last)
        try:
            for crash in [one for one in self._crashes if one[0] <= self.landed.total()]:
                if not is_last:
                    self._crashes.remove(crash)
                    self._crash_under(driver, crash[1], dice)
        except BaseException:
            driver.end()
            raise
        return driver

    def _crash_under(self, driver, server, dice):
        self._wait_for_recovery(driver, dice)
        server.restart()
        later = self._progress.batches + 3
        driver.wait_until(lambda: self._progress.batches >= later)

    def run(self, kills):
        super().run(kills)
        assert not self._crashes, "There were too few kills for every server to crash"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--crashes", type=int, default=1, help="of each server")
    options, start = parser.parse_args(), time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="dstreams-chaos-") as folder,
        KafkaBroker(Path(folder)) as kafka,
        Postgres("fsync=off") as postgres,
    ):
        job = Job(kafka, postgres)
        numbers = job.fill(options.kills * RECORDS_PER_KILL, random.Random(options.seed))
        crashing = [kafka, postgres] * options.crashes
        chaos = ServerChaos(Path(folder), options.seed, job, crashing, options.kills)
        chaos.run(options.kills)
        records = job.check(numbers)
    report(chaos.landed)
    print(f"{len(crashing)} server crashes. {records:,} records in the topic and in PostgreSQL.")
    print(f"Nothing lost or doubled (seed {options.seed}, {time.monotonic() - start:.0f} s).")


if __name__ == "__main__":
    main()
