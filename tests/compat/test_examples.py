"""Runs the streaming examples that come with a real PySpark, unchanged.

With DSTREAMS_EXAMPLES_ON_SPARK set they run on Spark itself, which checks what is expected here.
"""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.faults import wait_until

TEXT = b"hello spark a\nspark a spark\n"
COUNTS = ["('a', 2)", "('hello', 1)", "('spark', 3)"]


@pytest.fixture
def example(real_python, start):
    ask = [real_python, "-c", "import pyspark; print(pyspark.__path__[0])"]
    package = Path(subprocess.check_output(ask, text=True).strip())
    launcher = [sys.executable, "-m", "dstreams", "run", "--master", "local[2]"]
    environment = {}
    if os.environ.get("DSTREAMS_EXAMPLES_ON_SPARK"):
        launcher = [real_python]
        environment = {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": real_python,
            "PYSPARK_SUBMIT_ARGS": "--master local[2] --conf spark.ui.enabled=false pyspark-shell",
        }

    def example(name, *arguments):
        script = package / "examples/src/main/python/streaming" / f"{name}.py"
        return start([*launcher, script, *arguments], **environment)

    return example


@pytest.fixture
def fed(example):
    """Start an example that reads a socket, and send it the text."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        connections = []

        def fed(name, *arguments):
            program = example(name, *server.getsockname(), *arguments)
            connections.append(server.accept()[0])
            connections[-1].sendall(TEXT)
            return program

        yield fed
        for connection in connections:
            connection.close()


def printed(program):
    """The sorted records of each whole batch that `pprint` has shown, empty ones left out."""
    batches = re.findall(
        r"-{43}\nTime: \d{4}-\d\d-\d\d [\d:]{8}\n-{43}\n((?:.+\n)*)\n", program.out
    )
    return [sorted(batch.splitlines()) for batch in batches if batch]


def test_network_wordcount(fed):
    program = fed("network_wordcount")
    assert wait_until(lambda: printed(program), 60) == [COUNTS]


def test_stateful_network_wordcount(fed):
    program = fed("stateful_network_wordcount")
    totals = ["('a', 2)", "('hello', 2)", "('spark', 3)", "('world', 1)"]
    wait_until(lambda: printed(program).count(totals) > 1, 60)


def test_recoverable_network_wordcount(fed, tmp_path):
    program = fed("recoverable_network_wordcount", "checkpoint", "counts")
    program.expect(f"Dropped 2 word(s) totally\nAppending to {tmp_path / 'counts'}\n")
    assert program.out.startswith("Creating new context\n")
    (kept,) = re.findall(r"Counts at time [\d: -]{19} \[(.+)\]", program.out)
    assert sorted(re.findall(r"\(.*?\)", kept)) == COUNTS[1:]


def test_network_wordjoinsentiments(fed, tmp_path):
    (tmp_path / "data/streaming").mkdir(parents=True)
    (tmp_path / "data/streaming/AFINN-111.txt").write_text("hello 1\nspark 2\nrain -1\n")
    fed("network_wordjoinsentiments").expect(
        "Happiest topics in the last 5 seconds (2 total):\n"
        "spark (6 happiness)\nhello (1 happiness)\n"
    )


def test_sql_network_wordcount(fed):
    program = fed("sql_network_wordcount")
    rule = re.escape("+-----+-----+\n")
    table = rf"=========\n{rule}\| word\|total\|\n{rule}(.+?){rule}"
    rows = wait_until(lambda: re.search(table, program.out, re.DOTALL), 90)[1]
    assert sorted(rows.splitlines()) == ["|    a|    2|", "|hello|    1|", "|spark|    3|"]


def test_hdfs_wordcount(example, tmp_path):
    (tmp_path / "in").mkdir()
    program = example("hdfs_wordcount", tmp_path / "in")
    program.expect("Time: ")
    (tmp_path / "words").write_bytes(TEXT)
    (tmp_path / "words").rename(tmp_path / "in" / "words")
    assert wait_until(lambda: printed(program), 60) == [COUNTS]


def test_queue_stream(example):
    program = example("queue_stream")
    assert program.finish() == 0
    assert printed(program) == [[f"({digit}, 100)" for digit in range(10)]] * 5
