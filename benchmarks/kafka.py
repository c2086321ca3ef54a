"""Run a stateful count from Kafka to Kafka beside the peers, and the sink beside the client."""

import json
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer

sys.path.insert(1, str(Path(__file__).resolve().with_name("jobs")))
sys.path.insert(2, str(Path(__file__).resolve().parents[1] / "tests"))

import results
from engines import DSTREAMS
from kafka_protocol import PRODUCER, SINK_BATCHES, KafkaSettings, events, sink_share
from live import unwind_on_signals
from protocol import WORKERS, Digest
from results import Outcome
from run import choices, install, share_cores
from support.kafka_broker import KafkaBroker
from support.maven import class_path
from trial import BENCHMARKS, Failed, run_trial
from workloads import Comparison

INPUT = "events"
ENGINES = (DSTREAMS, "quix", "bytewax-kafka", "spark")
WORKLOADS = ("count", "sink")

Pair = tuple[bytes, bytes]


@dataclass(frozen=True)
class Case:
    job: str
    label: str
    engine: str
    script: str
    settings: KafkaSettings
    unit: str = "messages"
    launcher: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.job}: {self.label}"

    @property
    def amount(self) -> int:
        return self.settings.messages


def all_workloads(base: KafkaSettings, frames: Path) -> dict[str, list[Comparison]]:
    def ours(title: str, **changes: str) -> Any:
        return Case(title, "dstreams", DSTREAMS, "kafka_dstreams.py", replace(base, **changes))

    def client(case: Case, label: str) -> Any:
        return replace(case, label=label, script="kafka_client.py")

    each = ours("Count, sent for each message", job="count_each")
    changed = ours("Count, sent for each changed key", job="count_changed")
    rows = ours("Sink, rows", job="write_rows")
    json_rows = ours("Sink, frames as JSON", job="write_frames", input=str(frames))
    quix = replace(each, label="Quix Streams", engine="quix", script="kafka_quix.py")
    bytewax = replace(each, label="Bytewax", engine="bytewax-kafka", script="kafka_bytewax.py")
    spark = replace(changed, label="Structured Streaming", engine="spark", script="kafka_spark.py")
    return {
        "count": [
            Comparison(each, quix, 3),
            Comparison(each, bytewax, 2),
            Comparison(each, client(each, "a bare consumer loop")),
            Comparison(each, spark),
            Comparison(changed, spark),
        ],
        "sink": [Comparison(c, client(c, "the client"), 0.7) for c in (rows, json_rows)],
    }


def digest(pairs: Iterable[Pair]) -> Digest:
    checksums = [zlib.crc32(value, zlib.crc32(key)) for key, value in pairs]
    return len(checksums), sum(checksums)


def fill_topic(broker: KafkaBroker, messages: int) -> dict[str, Digest]:
    """Return what each job on it must write."""
    producer = broker.producer(**PRODUCER, queue_buffering_max_messages=0)
    totals: Counter[bytes] = Counter()
    for key, value in events(messages):
        producer.produce(INPUT, value, key)
        totals[key.encode()] += 1
    producer.flush()
    steps = ((key, b"%d" % n) for key, total in totals.items() for n in range(1, total + 1))
    last = ((key, b"%d" % total) for key, total in totals.items())
    return {"count_each": digest(steps), "count_changed": digest(last)}


def write_files(base: KafkaSettings, folder: Path) -> dict[str, Digest]:
    """Return what each job of the sink must write, with its batch of warming up."""
    folder.mkdir()
    shares = [sink_share(base, worker) for worker in range(WORKERS)]
    for worker, share in enumerate(shares):
        frame = pl.DataFrame(share, ["user", "event"], orient="row")
        for batch in range(1 + SINK_BATCHES):
            frame.write_parquet(folder / f"{batch:02}-{worker}.parquet")

    def sent(value_of: Any) -> Digest:
        pairs = ((k.encode(), value_of(k, v).encode()) for share in shares for k, v in share)
        return tuple(total * (1 + SINK_BATCHES) for total in digest(pairs))

    as_json = json.JSONEncoder(separators=(",", ":")).encode
    return {
        "write_rows": sent(lambda key, value: value),
        "write_frames": sent(lambda key, value: as_json({"user": key, "event": value})),
    }


def measure(
    outcome: Outcome, broker: KafkaBroker, python: Path, home: Path, right: dict[str, Digest]
) -> None:
    case: Any = outcome.case
    print(f"{case.name} ... ", end="", flush=True)
    settings = replace(case.settings, output=broker.new_topic(WORKERS))
    if case.engine == "spark":
        settings = replace(settings, class_path=class_path(BENCHMARKS / "spark-conf/kafka-pom.xml"))
    try:
        seconds, _ = run_trial(replace(case, settings=settings), python, home, timeout=900)
    except Failed as error:
        outcome.problem = str(error)
    else:
        outcome.seconds.append(seconds)
        pairs = broker.pairs(settings.output)
        # How often a key's count is sent depends on the batches. The last one does not.
        found = digest(dict(pairs).items() if settings.job == "count_changed" else pairs)
        if found != right[settings.job]:
            outcome.wrong = True
            outcome.problem = f"wrong result: digest {found}, expected {right[settings.job]}"
    broker.ask("delete_topics", [settings.output])
    print(outcome.problem or results.figure(case, outcome.seconds[-1]), flush=True)


def main(
    home: Annotated[
        Path, typer.Option(help="Where environments, logs and results are kept.")
    ] = BENCHMARKS.parent / ".bench",
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each job.")] = 3,
    only: Annotated[str, typer.Option(help="Workloads, with commas.")] = ",".join(WORKLOADS),
    engines: Annotated[str, typer.Option(help="Engines, with commas.")] = ",".join(ENGINES),
    messages: Annotated[int, typer.Option(min=1000, help="How many each job handles.")] = 2_000_000,
) -> None:
    """Start a broker on the jobs' own cores, run each job, check its topic, and print the ratios.

    Exits with 1 if any result is wrong or a dstreams job fails.
    """
    home = home.resolve()
    home.mkdir(parents=True, exist_ok=True)
    chosen, names = choices(engines, ENGINES, "--engines"), choices(only, WORKLOADS, "--only")
    share_cores()
    with (
        tempfile.TemporaryDirectory(prefix="kafka-", dir=home) as folder,
        # Quix's processes must all be in their group before it shares out the partitions.
        KafkaBroker(Path(folder), ["-Xmx1g"], "group.initial.rebalance.delay.ms=2000") as broker,
    ):
        base, frames = KafkaSettings("", broker.address, INPUT, messages), Path(folder, "frames")
        workloads = all_workloads(base, frames)
        comparisons = [c for name in names for c in workloads[name] if c.baseline.engine in chosen]
        outcomes = {one.name: Outcome(one) for c in comparisons for one in (c.subject, c.baseline)}
        pythons = install(chosen, outcomes, home)
        for topic in (INPUT, "warm-up"):
            broker.new_topic(WORKERS, topic)
        right = fill_topic(broker, messages) if "count" in names else {}
        right |= write_files(base, frames) if "sink" in names else {}
        warm_up(broker)
        for _ in range(repeats):
            for outcome in outcomes.values():
                if outcome.case.engine in pythons and not outcome.problem:
                    measure(outcome, broker, pythons[outcome.case.engine], home, right)

    record = {"repeats": repeats, **results.as_json(comparisons, outcomes)}
    (home / "kafka.json").write_text(json.dumps(record, indent=2) + "\n")
    print(f"\nMedians of {repeats}, {messages:,} messages; {results.machine()}.\n")
    print(results.markdown(comparisons, outcomes))
    if any(o.wrong or (o.problem and o.case.engine == DSTREAMS) for o in outcomes.values()):
        raise typer.Exit(1)


def warm_up(broker: KafkaBroker) -> None:
    """Or the first job would wait for the broker to make its own topics and compile its code."""
    producer = broker.producer(**PRODUCER, transactional_id="warm-up")
    producer.init_transactions()
    for _ in range(20):
        producer.begin_transaction()
        for number in range(50_000):
            producer.produce("warm-up", b"%d" % number)
        producer.commit_transaction()
    broker.pairs("warm-up")


if __name__ == "__main__":
    unwind_on_signals()
    typer.run(main)
