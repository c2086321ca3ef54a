"""Every release must open the stored checkpoints of format 1 whole."""

import ast
import datetime
import decimal
import enum
import importlib
import pickletools
import shutil
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from dstreams import portable_hash
from dstreams.storage.entries import Extent, read_entries
from dstreams.storage.pickles import loads

FIXTURES = Path(__file__).with_name("format_1")
KEYS = ["é", "-7", "2.5", "None", "b'x'", "('a', 1)", "2024-02-29"]

TOTALS = {4: 1136, 5: 11136, 6: 111136, 7: 111136}
EXPECTED = {
    "totals": {number: [(key, total) for key in KEYS] for number, total in TOTALS.items()},
    "visits": {
        4: [("a", "seen", [1, 10, 1000])],
        5: [("c", "seen", [20, 10000]), ("idle", "timed out", [3])],
        6: [("a", "seen", [1, 10, 1000, 100000])],
        7: [("b", "timed out", [2, 100])],
    },
    "window": {
        4: [("a", 10), ("c", 20), ("b", 100), ("a", 1000)],
        5: [("b", 100), ("a", 1000), ("c", 10000)],
        6: [("a", 1000), ("c", 10000), ("a", 100000)],
        7: [("c", 10000), ("a", 100000)],
    },
    "inverse": {
        4: [("a", 1011), ("b", 102), ("c", 20), ("idle", 3)],
        5: [("a", 1011), ("b", 102), ("c", 10020), ("idle", 3)],
        6: [("a", 101010), ("b", 100), ("c", 10020), ("idle", 0)],
        7: [("a", 101000), ("b", 100), ("c", 10000), ("idle", 0)],
    },
    "running": {
        4: [("a", 3, 1011, 337.0)],
        5: [("c", 2, 10020, 5010.0)],
        6: [("a", 4, 101011, 25252.75)],
        7: [],
    },
    "lines": {
        4: ["line 1", "line 2", "line 3", "line 4"],
        5: ["line 2", "line 3", "line 4", "logged only"],
        6: ["line 3", "line 4", "logged only"],
        7: ["line 4", "logged only"],
    },
    "published": {4: [("a", 1000)], 5: [("c", 10000)], 6: [("a", 100000)], 7: []},
}


def stored_files():
    return sorted(FIXTURES.glob("*/run-*/*"))


@pytest.mark.parametrize(
    ("crash", "master"),
    [("unfinished", "local[2]"), ("unpublished", "local[2]"), ("unfinished", "local[3]")],
)
def test_a_stored_checkpoint_resumes_with_every_value(tmp_path, crash, master):
    folder = shutil.copytree(FIXTURES / crash, tmp_path / "ckpt")
    command = [sys.executable, FIXTURES / "job.py", folder, master]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(map(ast.literal_eval, result.stdout.splitlines())) == sorted(
        (name, number, sorted(records, key=repr))
        for name, batches in EXPECTED.items()
        for number, records in batches.items()
        # A committed batch is not run again, only published.
        if number > 4 or crash == "unfinished" or name == "published"
    )


def test_the_stored_checkpoints_name_no_path():
    assert stored_files()
    assert [path for path in stored_files() if b"/tmp" in path.read_bytes()] == []
    assert [path for path in FIXTURES.glob("*/run-*/[mp]*") if b"/" in path.read_bytes()] == []


def test_stored_pickles_name_only_one_module_of_ours():
    texts = {
        argument
        for path in stored_files()
        if not path.name.startswith(("manifest", "plan", "source."))
        for entry in read_entries(Extent(str(path), 0, path.stat().st_size))
        for _, argument, _ in pickletools.genops(entry)
        if isinstance(argument, str)
    }
    assert {t for t in texts if t.startswith(("dstreams", "polars", "cloudpickle"))} <= {
        "dstreams.pipeline.flow"
    }


@pytest.mark.parametrize(
    ("pickled", "records"),
    [
        (b"\x80\x05Vdstreams.pipeline.flow\nVColumns\n\x93((I1\nl(I2\nltR.", [(1, 2)]),
        (b"\x80\x05Vdstreams.rdd.result_iterable\nVResultIterable\n\x93((I1\nltR.", [1]),
        (b"\x80\x05Vdstreams.compat.sql.row\nVRow\n\x93(I1\ntR.", [1]),
        (b"\x80\x05Vdstreams.compat.sql.row\nVnamed_row\n\x93((Va\nt(I1\nttR.", [1]),
    ],
)
def test_classes_that_checkpoints_name_keep_their_modules_and_arguments(pickled, records):
    assert list(loads(pickled)) == records


@pytest.mark.parametrize(
    "path",
    [
        "files.source.FileSource",
        "queue.QueueSource",
        "sockets.source.SocketSource",
        "files.sink.Files",
        "files.text_sink.TextFiles",
        "files.text_sink.RemoteTextFiles",
        "kafka.source.KafkaSource",
        "kafka.sink.Kafka",
        "redis.source.RedisStreams",
        "redis.sink.Redis",
        "sql.sink.Sql",
        "hbase.sink.HBase",
    ],
)
def test_connectors_keep_their_stored_kinds(path):
    module, _, name = path.rpartition(".")
    connector = getattr(importlib.import_module(f"dstreams.connectors.{module}"), name)
    assert connector.stored_kind == name


@dataclass(frozen=True)
class Point:
    x: int
    label: str


class Colour(enum.Enum):
    RED = 1


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("é", 235179326),
        (b"x", 2363233923),
        (None, 0),
        (-1, -2),
        (2**70, 512),
        (2.5, 1152921504606846978),
        (decimal.Decimal("0.1"), 2075258708292324556),
        (("a", 1), -3892676776122251170),
        (((None,), ()), -4254881765374274499),
        (frozenset("ab"), 5812694588),
        (datetime.date(2024, 2, 29), 738945),
        (datetime.datetime(2024, 2, 29, 12), 346868944121092828),
        (datetime.timedelta(1, 2, 3), 529344067295497451),
        (uuid.UUID(int=2**100), 549755813888),
        (Colour.RED, 1824922885),
        (Point(1, "a"), -6660992718975011667),
        (datetime.time(12), 0),
    ],
)
def test_keys_stay_in_the_partitions_that_they_were_stored_in(key, expected):
    assert portable_hash(key) == expected
