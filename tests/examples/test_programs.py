"""The programs in examples/ pass their own tests, and run as their docstrings say."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl

EXAMPLES = Path(__file__).parents[2] / "examples"


def python(folder, *arguments):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stdout + done.stderr


def test_their_own_tests_pass(tmp_path):
    python(tmp_path, "pytest", EXAMPLES, "-p", "no:cacheprovider", "--basetemp", tmp_path / "base")


def test_web_logs_goes_on_after_a_restart(tmp_path):
    (tmp_path / "logs").mkdir()
    for name, pages in [("one", ["/", "/docs", "/docs"]), ("two", ["/docs"])]:
        lines = (f'::1 - - [04/Jan/2027:10:00:00 +0000] "GET {p} HTTP/1.1" 200 5\n' for p in pages)
        (tmp_path / "logs" / name).write_text("".join(lines))
        python(tmp_path, "dstreams", "run", "--drain", EXAMPLES / "web_logs.py", "logs")
    with closing(sqlite3.connect(tmp_path / "web.db")) as db:
        top = db.execute("SELECT page, hits FROM top_pages WHERE hits ORDER BY rank").fetchall()
    assert top == [("/docs", 3), ("/", 1)]


def test_ad_spend_writes_parquet(tmp_path):
    events = [{"id": n, "ts": 50 * n, "ad": "a", "type": "view", "price": 3} for n in range(3)]
    (tmp_path / "events").mkdir()
    (tmp_path / "events" / "one").write_text("".join(json.dumps(e) + "\n" for e in events))
    python(tmp_path, "dstreams", "run", "--drain", EXAMPLES / "ad_spend.py", "events")
    spend = pl.read_parquet(tmp_path / "spend" / "batch-*" / "*.parquet")
    assert spend.select("ad", "window_start", "spend").rows() == [("a", 0, 6)]
