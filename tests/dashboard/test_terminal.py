"""The log, and what a person at a terminal sees."""

import contextlib
import logging
import os
import pty
import re
import select
import signal
import subprocess
import threading

import pytest
from dashboard.watched import fetch
from support.scripts import command
from support.streams import Job

# The batch that reaches the count in its argument waits for a line on standard input.
JOB = """
    import sys
    from dstreams import SparkContext, StreamingContext

    def show(rdd):
        print("[/bold] :smile:", rdd.collect(), flush=True)
        if rdd.values().sum() == int(sys.argv[1]):
            sys.stdin.readline()

    ssc = StreamingContext(SparkContext("inline", "[red]job\\x1b[9m"), 1)
    ssc.checkpoint("checkpoint")
    lines = ssc.textFileStream("inbox", maxFilesPerBatch=1).map(lambda line: (line, 1))
    lines.updateStateByKey(lambda ones, n: sum(ones, n or 0)).foreachRDD(show)
    ssc.start()
"""


class Terminal:
    def __init__(self, arguments, folder, **streams):
        self._ours, theirs = pty.openpty()
        environment = {"TERM": "xterm", "COLUMNS": "100", "PATH": os.environ["PATH"]}
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, **streams}
        self.process = subprocess.Popen(arguments, cwd=folder, env=environment, **streams)
        os.close(theirs)
        self._seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process:
            self.process.kill()
        os.close(self._ours)

    def shows(self, pattern):
        """Wait for text, leaving colours aside."""
        while True:
            text = re.sub(r"\x1b\[[\d;]*m", "", self._seen.decode(errors="replace"))
            if match := re.search(pattern, text):
                return match
            data = b""
            if select.select([self._ours], [], [], 30)[0]:
                with contextlib.suppress(OSError):
                    data = os.read(self._ours, 1 << 16)
            assert data, text
            self._seen += data

    def press_enter(self):
        os.write(self._ours, b"\n")


def add_files(folder, names):
    (folder / "inbox").mkdir(exist_ok=True)
    for name in names:
        (folder / "inbox" / name).write_text("word\n")


def test_a_long_drain_and_a_long_restore_show_progress(tmp_path):
    add_files(tmp_path, "abcd")
    arguments = command(tmp_path, JOB, "--drain", "--resume")
    with Terminal([*arguments, "2"], tmp_path) as terminal:
        terminal.shows(r"Draining \[red\]job\?\[9m .* 25% 5 B of 20 B, \d+ s left")
        terminal.press_enter()
        terminal.shows(r"\[/bold\] :smile: \[\('word', 4\)\]")
        assert terminal.process.wait(30) == 0
    add_files(tmp_path, "ef")
    with Terminal([*arguments, "5"], tmp_path, stdout=subprocess.PIPE) as terminal:
        terminal.shows(r"Restoring .* \d+ B of state")
        terminal.press_enter()
        printed = terminal.process.communicate(timeout=30)[0].decode()
    assert printed == "".join(f"[/bold] :smile: [('word', {n})]\n" for n in (5, 6))


def test_there_is_no_progress_without_a_terminal(inline):
    threads = []
    with Job(inline) as job:
        job.queue([[1]]).foreachRDD(lambda rdd: threads.extend(threading.enumerate()))
        job.ssc.drain()
    assert threads
    assert "dstreams-progress" not in [thread.name for thread in threads]


def test_at_a_terminal_a_failed_job_waits_to_be_looked_at(tmp_path):
    add_files(tmp_path, "a")
    arguments = command(tmp_path, JOB, "--drain", "--ui", "--conf", "dstreams.ui.port=0")
    with Terminal([*arguments, "no number"], tmp_path) as terminal:
        url = terminal.shows(r"(?s)ValueError.*stays on view at (\S+)\. Ctrl-C exits")[1]
        assert fetch(f"{url}/health").status == 503
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait(30) == 1


def test_the_course_of_a_job_is_logged(inline, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "dstreams")
    for function in (len, int):
        with Job(inline) as job, contextlib.suppress(TypeError):
            job.ssc.checkpoint(tmp_path, resume=True)
            job.watch(job.queue([[[]], [[]]]).map(function))
            job.run(1)
    logged = [
        (r.levelname, re.sub(r"[\d-]+ [\d:]+|\d\.\d+", "_", r.message)) for r in caplog.records
    ]
    assert logged == [
        ("INFO", "job starts, and runs a batch every 1 s."),
        ("DEBUG", "Committed the batch of _ in _ s. Bytes of input: 0. Dead letters: 0."),
        ("INFO", "job has stopped. Batches committed: 1."),
        ("INFO", "job resumes after the batch of _, and runs a batch every 1 s."),
        ("INFO", "job has failed with TypeError. Batches committed: 0."),
    ]
    assert caplog.records[1].batch_time == 1000


@pytest.mark.parametrize(("seconds", "warnings"), [(20, 0), (60, 1)])
def test_a_long_delay_is_reported_once_and_so_is_its_end(inline, caplog, seconds, warnings):
    def hold_up(time, rdd):
        if time.timestamp() == 1:
            job.clock._now += 1000 * seconds

    with Job(inline) as job:
        job.queue([]).foreachRDD(hold_up)
        job.run(100)
    assert [re.split("[:.]", message)[0] for message in caplog.messages] == [
        *["The job is behind", "The job has caught up"] * warnings
    ]
