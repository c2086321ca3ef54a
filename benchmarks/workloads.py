"""What runs, on which input, and which ratios it should reach."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import expected
import inputs
import style_inputs
from engines import DSTREAMS
from protocol import Settings

RUN = ("-m", "dstreams", "run")
DRAIN = (*RUN, "--drain")
STRUCTURED = "Spark Structured Streaming"

# dstreams snapshots when its log is at most three times its state, so this holds a whole cycle.
UPDATES_PER_KEY = 3.5
JVM_WARM_UP_BATCHES = 30


@dataclass(frozen=True)
class Case:
    """One job on one engine."""

    job: str
    label: str
    engine: str
    script: str
    settings: Settings
    input: inputs.Input
    model: expected.Model
    amount: int
    """How many of `unit` the timed part handles."""
    unit: str
    launcher: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.job}: {self.label}"


@dataclass(frozen=True)
class Comparison:
    """`subject` should be at least `target` times as fast as `baseline`."""

    subject: Case
    baseline: Case
    target: float | None = None


@dataclass(frozen=True)
class FileJob:
    name: str
    input: inputs.Input
    model: expected.Model
    records_per_file: int
    unit: str

    def case(self, job: str, script: str, files_per_batch: int) -> Case:
        """The job on dstreams, timed after its first batch."""
        timed_batches = inputs.FILES // files_per_batch - 1
        settings = Settings(
            self.name, str(self.input.path), files_per_batch, timed_batches=timed_batches
        )
        amount = timed_batches * files_per_batch * self.records_per_file
        return Case(
            job, "dstreams", DSTREAMS, script, settings, self.input, self.model, amount, self.unit
        )


def all_workloads(root: Path, scale: float) -> dict[str, list[Comparison]]:
    """Every workload by name, with its inputs under `root`."""
    lines, events = math.ceil(100_000 * scale), math.ceil(200_000 * scale)
    words = lines * inputs.WORDS_PER_LINE
    wordcount = FileJob("wordcount", inputs.words(root, lines), expected.wordcount, words, "words")
    ads = FileJob("ads", inputs.events(root, events), expected.ads, events, "events")
    return {
        "wordcount": unchanged_job(wordcount, target=5),
        "ads": unchanged_job(ads, target=2),
        "wordcount-structured": against_structured(wordcount),
        "ads-structured": against_structured(ads),
        **{name: style(name, root, events) for name in style_inputs.LINES},
        "unlifted": unlifted(wordcount),
        "inline": inline(wordcount),
        "visits": visits(replace(ads, name="visits", model=expected.user_visits)),
        "big-state": big_state(root, math.ceil(1_000_000 * scale)),
        "small-batch": small_batch(root),
    }


def on_spark(case: Case, label: str) -> Case:
    return replace(case, label=label, engine="spark", launcher=())


def script_case(job: FileJob, files_per_batch: int, script: str = "dstream_jobs.py") -> Case:
    case = job.case(f"{job.name}, {files_per_batch} files a batch", script, files_per_batch)
    return replace(case, label="dstreams, PySpark script", launcher=DRAIN)


def unchanged_job(job: FileJob, target: float) -> list[Comparison]:
    ours = script_case(job, 4)
    return [Comparison(ours, on_spark(ours, "PySpark DStreams"), target)]


def style(name: str, root: Path, lines: int) -> list[Comparison]:
    job = FileJob(
        name, style_inputs.input_of(name, root, lines), style_inputs.model, lines, "lines"
    )
    ours = script_case(job, 4, "styles_dstreams.py")
    return [Comparison(ours, replace(on_spark(ours, STRUCTURED), script="styles_spark.py"), 2)]


def unlifted(job: FileJob) -> list[Comparison]:
    def case(kind: str, lift: str) -> Case:
        script = script_case(job, 4, "unlifted.py")
        settings = replace(script.settings, job=f"{kind} {lift}")
        return replace(script, job=kind, label=f"dstreams.lift={lift}", settings=settings)

    kinds = ("refused", "falling-back")
    return [Comparison(case(kind, "true"), case(kind, "false"), 0.95) for kind in kinds]


def inline(job: FileJob) -> list[Comparison]:
    workers = script_case(job, 4)
    ours = replace(workers, job=f"{job.name}, inline", launcher=(*DRAIN, "--master", "inline"))
    return [Comparison(ours, workers)]


def against_structured(job: FileJob) -> list[Comparison]:
    comparisons = []
    for files, frames_target, script_target in ((4, 3, 3), (10, 2.5, 2)):
        script = script_case(job, files)
        frames = replace(script, label="dstreams, frames", script="frames_dstreams.py", launcher=())
        spark = replace(on_spark(script, STRUCTURED), script="frames_spark.py")
        comparisons.append(Comparison(frames, spark, frames_target))
        comparisons.append(Comparison(script, spark, script_target))
    # These have no batches to leave out, so they are timed on all input, and set no target.
    ours, amount = comparisons[0].subject, inputs.FILES * job.records_per_file
    for engine, label in (("flink", "Flink SQL"), ("pathway", "Pathway")):
        peer = replace(ours, label=label, engine=engine, script=f"frames_{engine}.py")
        comparisons.append(Comparison(ours, replace(peer, amount=amount)))
    return comparisons


def visits(job: FileJob) -> list[Comparison]:
    # Bytewax has no batches, so both engines are timed on all input, start-up included.
    ours = job.case(job.name, "visits_dstreams.py", files_per_batch=4)
    ours = replace(ours, amount=inputs.FILES * job.records_per_file)
    bytewax = replace(ours, label="Bytewax", engine="bytewax", script="visits_bytewax.py")
    return [Comparison(ours, bytewax, 2)]


def big_state(root: Path, keys: int) -> list[Comparison]:
    def map_with_state(keys: int) -> Case:
        timed = max(100, math.ceil(UPDATES_PER_KEY * keys / inputs.UPDATES_PER_BATCH))
        updates = inputs.updates(root, keys, JVM_WARM_UP_BATCHES + timed)
        settings = Settings(
            "mapWithState",
            str(updates.path),
            warm_up_batches=JVM_WARM_UP_BATCHES,
            timed_batches=timed,
            keys=keys,
        )
        job, script = f"big state, {keys:,} keys", "big_state_dstreams.py"
        label, model = "dstreams mapWithState", expected.big_state
        return Case(job, label, DSTREAMS, script, settings, updates, model, timed, "batches", DRAIN)

    ours = map_with_state(keys)
    few_batches = replace(
        ours.settings, job="updateStateByKey", warm_up_batches=2, timed_batches=10
    )
    every_key = replace(ours, label="dstreams updateStateByKey", settings=few_batches, amount=10)
    # Spark checkpoints every tenth batch, so any hundred batches hold their fair share.
    jvm = replace(
        ours,
        script="big_state_spark.py",
        settings=replace(ours.settings, timed_batches=100),
        amount=100,
    )
    return [
        Comparison(ours, every_key, 10),
        Comparison(ours, on_spark(jvm, "Spark mapWithState, Java"), 5),
        Comparison(map_with_state(10 * keys), ours, 0.5),
    ]


def small_batch(root: Path) -> list[Comparison]:
    timed = 50
    batches = inputs.small_batches(root, JVM_WARM_UP_BATCHES + timed)
    settings = Settings(
        "small-batch", str(batches.path), warm_up_batches=JVM_WARM_UP_BATCHES, timed_batches=timed
    )
    ours = Case(
        job="small batch",
        label="dstreams",
        engine=DSTREAMS,
        script="dstream_jobs.py",
        settings=settings,
        input=batches,
        model=expected.small_batch,
        amount=timed,
        unit="batches",
        launcher=DRAIN,
    )
    return [Comparison(ours, on_spark(ours, "PySpark DStreams"), 40)]
