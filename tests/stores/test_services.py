"""What the connectors share: waiting for an outage, kept connections, hidden passwords."""

import os
import signal
import subprocess
import threading
import traceback

import pytest
from support.faults import wait_until
from support.scripts import command
from support.servers import missing
from support.streams import Job

from dstreams import sinks
from dstreams.connectors.service import Service
from dstreams.errors import ServiceError
from dstreams.extras import require
from dstreams.redaction import passwords_in_settings, passwords_in_url, public_url


class Appender(Service):
    """Is down while the file's folder is missing."""

    def __init__(self, path, tally):
        super().__init__("The file", path, ["hunter2"])
        self.path, self.tally = path, tally

    def connect(self):
        file = self.path.open("a", buffering=1)
        self.tally.add("connected")
        return file

    def is_transient(self, error):
        return isinstance(error, FileNotFoundError)


class Lines(sinks.Sink):
    def __init__(self, service):
        self.service = service

    def write(self, delivery, records):
        with self.service.connection() as file:
            file.writelines(f"{record}\n" for record in records)


def test_an_outage_is_reported_once_and_loses_nothing(sc, tmp_path, tally, caplog):
    path = tmp_path / "later/lines"
    repair = threading.Thread(
        target=lambda: wait_until(lambda: caplog.text) and path.parent.mkdir()
    )
    with Job(sc) as job:
        job.queue([[1, 2], [3, 4], [5, 6]]).saveTo(Lines(Appender(path, tally)))
        repair.start()
        job.run(3)
    assert sorted(path.read_text().split()) == list("123456")
    assert tally.counts()["connected"] <= 2
    waiting, going_on = caplog.messages
    assert waiting.startswith("The file is not available")
    assert going_on.startswith("The job goes on")


@pytest.mark.parametrize(
    ("ending", "number"),
    [("ssc.drain()", signal.SIGINT), ("ssc.start(); ssc.awaitTermination()", signal.SIGTERM)],
)
def test_a_signal_ends_a_job_that_waits(tmp_path, ending, number):
    source = f"""
        from dstreams import SparkContext, StreamingContext, sinks
        from dstreams.errors import OutageError

        class Down(sinks.Sink):
            def write(self, delivery, records):
                raise OutageError("It is down.")

        ssc = StreamingContext(SparkContext("local[1]"), 0.1)
        ssc.queueStream([[1]]).saveTo(Down())
        {ending}
    """
    with subprocess.Popen(command(tmp_path, source), stderr=subprocess.PIPE, text=True) as job:
        assert "It is down. The job waits" in job.stderr.readline()
        os.kill(job.pid, number)
        assert job.wait(20) != 0
        assert "The job was stopped while it waited" in job.stderr.read()


def test_an_error_that_shows_a_password_is_replaced(tmp_path, tally):
    def refuse(file):
        raise KeyError("refused") from ValueError("hunter" + "2 is wrong")

    with pytest.raises(ServiceError, match="KeyError: 'refused'") as caught:
        Appender(tmp_path / "lines", tally).call(refuse)
    assert caught.value.__context__ is None
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "password"),
    [
        ("x://me:p%40ss@host:1/db", "p@ss"),
        ("x://me:a/b?c#d@e@host:1/db?sslmode=require", "a/b?c#d@e"),
        ("x://host:1/db?user=me&password=a@b&sslmode=require", "a@b"),
    ],
)
def test_a_url_is_shown_without_its_password(url, password):
    assert public_url(url) == "x://host:1/db"
    assert password in passwords_in_url(url)


def test_passwords_are_found_in_settings():
    assert passwords_in_settings({"sasl.password": "a", "sasl.username": "b"}) == ["a"]


def test_a_missing_extra_is_named():
    with pytest.raises(ImportError, match=r"sinks.X needs absent.*'dstreams\[x\]'"):
        require("absent", "x", "sinks.X")


def test_a_missing_server_is_a_skip_but_in_ci_a_failure(monkeypatch):
    for value, outcome in [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]:
        monkeypatch.setenv("CI", value)
        with pytest.raises(outcome, match="No server"):
            missing("No server")
