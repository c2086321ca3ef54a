"""Lines that arrive at a running job, from a socket or in a folder."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import inputs
from benchmarks.harness.cases import Case, Row, Setup
from benchmarks.jobs.protocol import Digest, Settings

RECORD_BYTES = 100


def pad(source: Path, target: Path) -> None:
    target.write_bytes(
        b"".join(line.ljust(RECORD_BYTES) for line in source.read_bytes().splitlines())
    )


def expected(settings: Settings) -> Digest:
    return (settings.records,)


def rows(setup: Setup) -> Iterator[Row]:
    words, records = inputs.words(setup), inputs.FILES * setup.scaled(inputs.WORD_LINES_PER_FILE)
    for source, input in (
        ("socketTextStream", words),
        ("textFileStream", words),
        ("binaryRecordsStream", inputs.converted(words, "fixed", pad)),
    ):
        settings = {"source": source, "records": records, "record_bytes": RECORD_BYTES}
        ours = Case(
            Path(__file__).with_name("script.py"), input, expected, settings, records, "records"
        )
        yield Row(source, ours, ours.on("spark"), 2)
