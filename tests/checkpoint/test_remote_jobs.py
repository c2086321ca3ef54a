"""Whole jobs with a checkpoint on an S3 API."""

import json
import signal
import subprocess
import sys
import textwrap

import pytest
from support.streams import Job, add_to_state, running_sum

from dstreams import StateSpec
from dstreams.errors import CheckpointError, DamagedDataError

# Batch `n` counts the word "w{n % 3}", one that comes only once, and the socket's "line {n}".
JOB = """
import os, signal, socket, sys, time
from operator import add, sub
from pathlib import Path
from dstreams import ManualClock, SparkContext, StateSpec, StreamingContext, sinks

url, master, now, last, ending = sys.argv[1:3] + [*map(int, sys.argv[3:5]), sys.argv[5]]

def count(key, value, state):
    if state.isTimingOut():
        return f"{key} timed out at {state.get()}"
    state.update((state.getOption() or 0) + value)

def die(at, rdd):
    if ending == "kill" and at.timestamp() == last:
        os.kill(os.getpid(), signal.SIGKILL)

server = socket.create_server(("127.0.0.1", 0))
sc, clock = SparkContext(master), ManualClock(now)
ssc = StreamingContext(sc, 1, clock=clock)
ssc.checkpoint(url, resume=True)
pairs = ssc.queueStream([[(f"w{n % 3}", 1), (f"once{n}", n)] for n in range(1, 9)])
pairs = pairs.union(ssc.socketTextStream(*server.getsockname()).map(lambda line: ("lines", 1)))
streams = {
    "totals": pairs.updateStateByKey(lambda new, old: sum(new) + (old or 0)),
    "idle": pairs.mapWithState(StateSpec.function(count).timeout(3)),
    "window": pairs.window(3),
    "inverse": pairs.reduceByKeyAndWindow(add, sub, 5, 1),
}
for name, stream in streams.items():
    stream.saveTo(sinks.Files(f"{sys.argv[6]}/{name}"))
pairs.foreachRDD(die)
ssc.start()
connection, _ = server.accept()
folder = Path(sc.runtime.scratch if "://" in url else url)
for number in range(now + 1, last + 1):
    connection.sendall(line := b"line %d\\n" % number)
    while not any(line in log.read_bytes() for log in folder.glob("*/source.Socket*")):
        time.sleep(0.005)
    clock.advance(1)
if ending == "wait":
    print("running", flush=True)
    sys.stdin.read()
    clock.advance(1)
"""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(textwrap.dedent(JOB))
    # A killed driver leaves its scratch folder.
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def launch(*arguments):
        command = [sys.executable, "job.py", *map(str, arguments)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, cwd=tmp_path, text=True, **pipes)

    return launch


def ending_of(process):
    errors = process.communicate(timeout=100)[1]
    return process.returncode, errors


def saved_in(folder):
    batches = {}
    for part in folder.glob("*/batch-*/part-*"):
        key = part.parts[-3], int(part.parent.name.split("-")[1])
        batches.setdefault(key, []).extend(part.read_text().splitlines())
    return {key: sorted(lines) for key, lines in batches.items()}


def test_a_killed_job_gives_the_output_of_one_that_was_not(s3, launch, tmp_path):
    assert ending_of(launch("local", "inline", 0, 8, "end", "expected")) == (0, "")
    assert ending_of(launch(s3.url, "local[2]", 0, 3, "kill", "out"))[0] == -signal.SIGKILL
    assert ending_of(launch(s3.url, "local[2]", 3, 6, "kill", "out"))[0] == -signal.SIGKILL
    # It ends without `stop`, and so its last commit runs as the interpreter exits.
    assert ending_of(launch(s3.url, "local[1]", 6, 8, "end", "out")) == (0, "")
    saved = saved_in(tmp_path / "out")
    assert saved == saved_in(tmp_path / "expected")
    assert "('lines', 8)" in saved["totals", 8000]
    assert saved["idle", 7000] == ["once3 timed out at 3"]
    assert json.load(s3.client.get_object(Bucket=s3.bucket, Key="ckpt/locks/3")["Body"])["released"]


def test_a_second_driver_is_refused_and_the_first_goes_on(s3, launch, tmp_path, inline):
    first = launch(s3.url, "inline", 0, 1, "wait", "out")
    try:
        assert first.stdout.readline() == "running\n"
        with pytest.raises(CheckpointError, match=f"Another driver .* process {first.pid} "):
            totals(inline, s3.url, [], 1)
    finally:
        assert ending_of(first) == (0, "")
    assert "('w2', 1)" in saved_in(tmp_path / "out")["totals", 2000]


def totals(sc, url, batches, count, resume=True):
    with Job(sc) as job:
        job.ssc.checkpoint(url, resume=resume)
        seen = job.watch(job.queue(batches).updateStateByKey(running_sum))
        job.run(count)
    return list(seen.values())[-1]


def test_a_fresh_run_leaves_the_earlier_one(s3, inline):
    totals(inline, s3.url, [[("a", 1)]], 1)
    earlier = s3.sizes("run-000001")
    assert totals(inline, s3.url, [[("a", 2)]], 1, resume=False) == [("a", 2)]
    assert s3.sizes("run-000001") == earlier
    assert totals(inline, s3.url, [[], [("a", 3)]], 1) == [("a", 5)]


@pytest.mark.parametrize("harm", ["delete", "overwrite"])
def test_a_damaged_piece_is_an_error(s3, inline, harm):
    totals(inline, s3.url, [[("a", 1)]], 1)
    ((key, size),) = s3.sizes("/data/").items()
    s3.delete(key) if harm == "delete" else s3.put(key, b"?" * size)
    with pytest.raises(DamagedDataError):
        totals(inline, s3.url, [[]], 1)


def test_the_bucket_shrinks_with_the_state_and_no_batch_lists_it(s3, inline):
    with Job(inline) as job:
        job.ssc.checkpoint(s3.url)
        pairs = job.generate(lambda n: [(f"{n}-{i}", 1) for i in range(20_000 if n == 1 else 1)])
        pairs.mapWithState(StateSpec.function(add_to_state).timeout(2)).foreachRDD(lambda _: None)
        job.watch(pairs.window(2), len)
        job.run(2)
        full = sum(s3.sizes().values())
        s3.requests.clear()
        job.clock.advance(8)
    assert {verb for verb, _ in s3.requests} == {"PUT", "GET", "DELETE"}
    assert full > 400_000
    assert sum(s3.sizes().values()) < 4_000


def test_a_file_source_goes_on_where_it_was(s3, inline, tmp_path):
    for line in ("one", "two", "three"):
        with open(tmp_path / "log", "a") as file:
            print(line, file=file)
        with Job(inline) as job:
            job.ssc.checkpoint(s3.url, resume=True)
            seen = job.watch(job.ssc.textFileStream(tmp_path, newFilesOnly=False))
            job.run(1)
        assert list(seen.values()) == [[line]]
    assert len({key.partition(".files-")[2][:16] for key in s3.sizes("/data/")}) == 1
