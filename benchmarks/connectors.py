"""Workloads for the sources and sinks that need no server of their own."""

import json
import math
from dataclasses import replace
from pathlib import Path

import expected
import inputs
import polars as pl
from engines import DSTREAMS
from protocol import Digest, Settings
from workloads import RUN, STRUCTURED, Case, Comparison, FileJob, on_spark


def connector_workloads(root: Path, scale: float) -> dict[str, list[Comparison]]:
    per_file, lines_per_file = math.ceil(200_000 * scale), math.ceil(100_000 * scale)
    events = inputs.events(root, per_file)
    words = inputs.words(root, lines_per_file)
    lines = inputs.FILES * lines_per_file
    return {
        "read-files": [read(events, per_file, format) for format in ("csv", "parquet")],
        "write-files": [
            write(events, per_file, format) for format in ("text", "json", "csv", "parquet")
        ],
        "arriving": [
            arriving("socketTextStream", words, lines),
            arriving("textFileStream", words, lines),
            arriving("binaryRecordsStream", fixed_width(words), lines),
        ],
    }


def converted(events: inputs.Input, format: str) -> inputs.Input:
    def write(folder: Path) -> None:
        events.prepare()
        folder.mkdir()
        for path in events.path.iterdir():
            save = getattr(pl.read_ndjson(path), f"write_{format}")
            save(folder / f"{path.stem}.{format}")

    return inputs.Input(events.path.with_name(f"{events.path.name}-{format}"), write)


def fixed_width(words: inputs.Input) -> inputs.Input:
    def write(folder: Path) -> None:
        words.prepare()
        folder.mkdir()
        for path in words.path.iterdir():
            lines = path.read_bytes().splitlines()
            (folder / path.name).write_bytes(b"".join(line.ljust(100) for line in lines))

    return inputs.Input(words.path.with_name(f"{words.path.name}-fixed"), write)


def before_conversion(settings: Settings) -> Settings:
    return replace(settings, input=settings.input.rpartition("-")[0])


def converted_ads(settings: Settings) -> Digest:
    return expected.ads(before_conversion(settings))


def event_times(settings: Settings) -> Digest:
    lines = expected.lines_of(before_conversion(settings))
    times = [json.loads(line)["event_time"] for line in lines]
    return len(times), sum(times)


def read(events: inputs.Input, per_file: int, format: str) -> Comparison:
    job = FileJob("ads", converted(events, format), converted_ads, per_file, "events")
    ours = job.case(f"ads from {format}", "frames_dstreams.py", 4)
    return Comparison(ours, replace(on_spark(ours, STRUCTURED), script="frames_spark.py"), 2)


def write(events: inputs.Input, per_file: int, format: str) -> Comparison:
    job = FileJob(format, converted(events, "parquet"), event_times, per_file, "events")
    ours = job.case(f"parquet to {format}", "copy_dstreams.py", 4)
    return Comparison(ours, replace(on_spark(ours, STRUCTURED), script="copy_spark.py"), 2)


def line_count(settings: Settings) -> Digest:
    return (settings.keys,)


def arriving(source: str, input: inputs.Input, records: int) -> Comparison:
    settings = Settings(source, str(input.path), keys=records)
    ours = Case(
        source, "dstreams", DSTREAMS, "arriving.py", settings, input, line_count, records, "records"
    )
    return Comparison(replace(ours, launcher=RUN), on_spark(ours, "PySpark DStreams"), 2)
