"""Tests of web_logs.py."""

import sqlite3
from contextlib import closing

import pytest
import web_logs

from dstreams.testing import STEPS

TIME = "04/Jan/2027:10:00:00 +0000"


def hit(ip, page):
    return f'{ip} - - [{TIME}] "GET {page} HTTP/1.1" 200 512'


@pytest.fixture
def setup(tmp_path):
    (tmp_path / "blacklist.txt").write_text("10.0.0.66\n")
    return lambda ssc: web_logs.define(ssc, "logs", tmp_path)


def test_a_visit_ends_ten_minutes_after_its_last_hit(stream_job, setup):
    job = stream_job(setup)
    job.run([[hit("10.0.0.1", "/")], [hit("10.0.0.1", "/docs"), hit("10.0.0.66", "/")]])
    assert job.state("open_visits") == {"10.0.0.1": web_logs.Visit(TIME, pages=2)}

    job.restart(downtime=600)
    assert job.output("visits") == []
    job.step()
    assert job.output("visits") == [{"ip": "10.0.0.1", "started": TIME, "pages": 2}]
    assert job.state("open_visits") == {}


def test_pages_leave_the_top_ten_after_a_minute(stream_job, setup):
    def top():
        return [(row["page"], row["hits"]) for row in job.latest("top_pages") if row["page"]]

    job = stream_job(setup, interval=10)
    job.feed([hit("10.0.0.1", f"/{n}") for n in range(12) for _ in range(n)]).step()
    assert top() == [(f"/{n}", n) for n in range(11, 1, -1)]
    job.feed([hit("10.0.0.2", "/new?from=mail")]).advance(60)
    assert top() == [("/new", 1)]


def test_a_line_that_cannot_be_read_is_set_aside(stream_job, setup):
    job = stream_job(setup).feed(["\x16\x03\x01", hit("10.0.0.1", "/")]).step()
    assert [letter["record"] for letter in job.output("rejected")] == ["\x16\x03\x01"]
    assert list(job.state("open_visits")) == ["10.0.0.1"]


@pytest.mark.parametrize("step", STEPS)
def test_the_database_has_each_visit_once_after_a_crash(stream_job, setup, tmp_path, step):
    job = stream_job(setup, real="visits")
    job.feed([hit("10.0.0.1", "/")]).step().restart(downtime=600)
    job.crash(after=step).restart().step()
    with closing(sqlite3.connect(tmp_path / "web.db")) as db:
        assert db.execute("SELECT ip, pages FROM visits").fetchall() == [("10.0.0.1", 1)]
